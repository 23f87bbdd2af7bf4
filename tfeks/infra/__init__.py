"""The Pulumi side: `deploy` builds the whole stack, and the components serve other programs too.

The modules are those of infra/stack. This name reaches them even in a project that has an `infra` package of its own.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from infra.stack.platform import Platform
    from infra.stack.program import deploy, load_config
    from infra.stack.training import Training

__all__ = ["Platform", "Training", "deploy", "load_config"]
__path__ = [str(Path(__file__).parents[2] / "infra" / "stack")]
_MODULES = {"Platform": "platform", "Training": "training", "deploy": "program", "load_config": "program"}


def __getattr__(name: str) -> Any:
    # On first use, because the AWS SDKs take seconds to import, and an existing cluster has no use for them.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
