"""The first release's name for `tfeks.manifests`."""

from tfeks.manifests import *  # noqa: F403
from tfeks.manifests import __all__ as __all__
