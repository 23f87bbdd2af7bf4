"""The Pulumi side: `deploy` builds the whole stack, and the components serve other programs too."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .program import deploy, load_config
from .training import Training

if TYPE_CHECKING:
    from .platform import Platform

__all__ = ["Platform", "Training", "deploy", "load_config"]


def __getattr__(name: str) -> Any:
    # The AWS SDKs take seconds to import, and an existing cluster has no use for them.
    if name == "Platform":
        return import_module(".platform", __name__).Platform
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
