"""The fields of a job as a whole, and the look over the finished run file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..config import loading, tree, values
from ..config.problems import Problem
from ..config.run import TrainingSpec
from . import manifest
from .manifest import Fields
from .roles import Roles

_NO_EFFECT = {
    "cleanPodPolicy": "all of a run's pods end with it, and their logs are on the volume. Nothing to do.",
    "ttlSecondsAfterFinished": "an ended run holds no node, and stays until `tfeks rm`. Nothing to do.",
    "schedulingPolicy": "set queue.enabled in the stack to start a run's pods together, and `priority` for the order.",
    "suspend": "a run starts when it is submitted. Use `tfeks stop` and `tfeks retry`.",
    "managedBy": "a run is a plain Job, with no operator. Nothing to do.",
    "enableDynamicWorker": "a run keeps its size. Set worker.replicas.",
    "launcherCreationPolicy": "mpirun starts when all workers are up. Nothing to do.",
    "sshAuthMountPath": "tfeks needs no ssh. Nothing to do.",
}
_BOOKKEEPING = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
# A run file lies over the stack's own run, whose keys could change what the job does. So it unsets all that are part
# of the id, apart from those that only add to a job or have no effect on it.
_INHERITED = ("exact", "shell", "hyperparameters", "env", "parameterServer", "podTemplate")
_IN_ID = [path.partition(".")[0] for path, scope in TrainingSpec.scopes().items() if scope.id]
_UNSET = (*(key for key in _IN_ID if key not in _INHERITED), "successPolicy", "data")


class Imported(NamedTuple):
    kind: str
    keys: dict[str, Any]
    notes: list[Problem]  # on each field that was not carried over as it stands


def translate(path: Path, entrypoint: list[str] | None = None) -> Imported:
    notes: list[Problem] = []
    job = manifest.read(path, notes)
    kind, spec, metadata = job.text("kind"), job.within("spec"), job.within("metadata")
    job.text("apiVersion")
    job.drop("status", "it describes an earlier run. Nothing to do.")
    given_name = metadata.text("name") or metadata.text("generateName")
    roles = Roles(kind, spec, entrypoint)
    keys = {"name": _name(metadata, given_name), **roles.keys(), **_policies(spec, roles)}
    keys |= {key: None for key in _UNSET if key not in keys}
    _metadata(metadata)
    notes += (Problem(path, "left out: tfeks has no such field. Check its spelling.") for path in job.remaining())
    notes += _review(keys, given_name)
    return Imported(kind, keys, list(dict.fromkeys(notes)))


def _name(metadata: Fields, given: str) -> str:
    # 44 characters leave room for the rest of a pod's name, with any number of workers.
    name = re.sub(r"[^a-z0-9]+", "-", given.lower()).lstrip("-0123456789")[:44].rstrip("-") or "imported"
    if name != given:
        metadata.note(f"became {name}, which can begin the names of pods. Nothing to do.", "name")
    return name


def _metadata(metadata: Fields) -> None:
    metadata.drop("namespace", "runs are in the stack's namespace. Create there what the job refers to.")
    for key in ("labels", "annotations"):
        metadata.drop(key, "tfeks labels the Job itself. Put those that the pods need in podTemplate.metadata.")
    for key in (*_BOOKKEEPING, "ownerReferences", "finalizers"):
        metadata.drop(key, "the old cluster wrote it. Nothing to do.")


def _policies(spec: Fields, roles: Roles) -> dict[str, Any]:
    keys: dict[str, Any] = {"backoffLimit": 0} if roles.never_restarts else {}
    for holder in (spec, spec.within("runPolicy")):  # older versions of the kinds have no runPolicy
        for key, reason in _NO_EFFECT.items():
            holder.drop(key, reason)
        if (retries := holder.take("backoffLimit", values.integer(0, 2**31))) is not None:
            keys["backoffLimit"] = min(retries, 100)
            if retries > 100:
                holder.note("lowered to 100. Lost pods do not count against it. Nothing to do.", "backoffLimit")
        if seconds := holder.take("activeDeadlineSeconds", values.integer(1, 2**31)):
            keys["timeouts"] = {"total": values.format_duration(seconds)}
    if spec.take("mpiImplementation", values.one_of("OpenMPI", "MPICH", "Intel")) == "Intel":
        spec.note("left out: tfeks starts Open MPI or MPICH. Use an image with one of those.", "mpiImplementation")
    if roles.has_lead:
        spec.drop("successPolicy", "the chief decides, as it does in Kubeflow. Nothing to do.")
    elif spec.text("successPolicy") == "AllWorkers":
        keys["successPolicy"] = "AllWorkers"
    return keys


def _review(keys: dict[str, Any], name: str) -> Iterator[Problem]:
    pods = rf"{re.escape(name)}-(?:(?:master|chief|worker|ps)-\d|launcher)"
    for path, value in tree.leaves(keys):
        if path != "name" and re.search(rf"{pods}|kubeflow\.org/|/etc/mpi/|OMPI_MCA_orte_default", f"{path} {value}"):
            yield Problem(
                f"{path}, below",
                "names a pod, label or file that only Kubeflow makes. Use TF_CONFIG, MASTER_ADDR or TFEKS_INDEX.",
            )
    for variable in keys.get("secretEnv", ()):
        command = f"pulumi config set --secret --path training.secretEnv.{variable}"
        yield Problem(f"secretEnv.{variable}, below", f"its value is left out. Run `{command}`, and then `pulumi up`.")
    for path, message in loading.run_refusals(keys):
        yield Problem(f"{path.removeprefix('training.')}, below", message)
