"""Stack configuration: from a stack file or from Pulumi's values to one checked, frozen `Config`."""

from .loading import from_pulumi, load, parse
from .models import Config
from .problems import ConfigError, Problem

__all__ = ["Config", "ConfigError", "Problem", "from_pulumi", "load", "parse"]
