"""The first release's name for `tfeks.config`."""

from tfeks.config import *  # noqa: F403
from tfeks.config import __all__ as __all__
