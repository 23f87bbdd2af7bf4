"""tfeks: distributed training on EKS GPUs, from one Pulumi stack."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import config, errors, infra
    from .client import Client

__all__ = ["Client", "config", "errors", "infra"]


def __getattr__(name: str) -> Any:
    # On first use, because the pods get this file too, and have only the standard library.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(".client", __name__).Client if name == "Client" else import_module(f".{name}", __name__)
