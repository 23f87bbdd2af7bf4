"""The Pulumi side of tfeks, which is imported as `tfeks.infra`. __main__.py shows how its parts fit together.

The modules for AWS postpone their annotations: naming a type loads its part of the SDK, which an existing cluster
has no use for.
"""

if __name__ != "tfeks.infra":  # a clone on the path would load every file a second time, or hide a project's own infra/
    raise ImportError("Import tfeks's components from `tfeks.infra`. An infra folder of your own needs an __init__.py.")

from .existing import ExistingCluster
from .outputs import other_outputs
from .parking import park
from .platform import Platform
from .program import deploy, load_config
from .training import Training

__all__ = ["ExistingCluster", "Platform", "Training", "deploy", "load_config", "other_outputs", "park"]
