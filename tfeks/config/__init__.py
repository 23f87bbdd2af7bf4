"""Stack configuration: from a stack file or from Pulumi's values to one checked, frozen `Config`."""

from .loading import from_pulumi, load, parse
from .models import Config, RunSpec
from .platform import PlatformInfo, PlatformSpec
from .problems import ConfigError, Problem
from .serving import ServingSpec

__all__ = [
    "Config",
    "ConfigError",
    "PlatformInfo",
    "PlatformSpec",
    "Problem",
    "RunSpec",
    "ServingSpec",
    "from_pulumi",
    "load",
    "parse",
]
