"""Refusals of `training.data` that need no look at the volume."""

from collections.abc import Iterator

from ...agent import layout
from ...agent.volume.versions import is_within, overlap
from ..models import RunSpec
from ..problems import Problem, nearest
from . import Checks

checks = Checks[RunSpec]()


@checks.reads("training.data", "training.podTemplate", "storage.datasets")
def _paths(run: RunSpec) -> Iterator[Problem]:
    containers = run.training.template.get("spec", {}).get("containers", ())
    mounts = [mount["mountPath"] for each in containers for mount in each.get("volumeMounts", ())]
    for path in run.data:
        if is_within(path, layout.DATASETS) and (name := path.split("/")[2]) not in run.platform.datasets:
            match = nearest(name, run.platform.datasets)
            fix = f"Did you mean {match}?" if match else "Add it to storage.datasets, and run `pulumi up`."
            yield Problem("training.data", f"{name} is not a dataset of the stack. {fix}")
        for mount in (mount for mount in mounts if overlap(mount, path)):
            yield Problem("training.data", f"{path} is in the way of the template's mount at {mount}. Remove one.")
