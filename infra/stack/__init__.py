"""The Pulumi components. `tfeks.infra` is the same, under a name that no project's own `infra` can hide."""

from tfeks.infra import __all__ as __all__
from tfeks.infra import __getattr__ as __getattr__
