"""A `Config` as Kubernetes objects, in plain data.

Pulumi submits these objects, `tfeks render` prints them and `tfeks run` executes them. Nothing here reads a
clock, a random source or a file, apart from the launcher's own source.
"""

from .build import RunObjects, Workload, build, run_objects
from .common import Manifest
from .identity import Run, runs

__all__ = ["Manifest", "Run", "RunObjects", "Workload", "build", "run_objects", "runs"]
