"""Jobs that must stay out of the queue: the helper pods, and the drafts of runs.

Kueue gives every Job without a queue to the LocalQueue `default`, if there is one, and lets nobody take it out. It
leaves alone only a Job that another Job controls.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...config import PlatformInfo
from ...errors import Failure
from ...manifests import Manifest, transfer
from ...manifests.common import DRAFT, annotated, manifest
from ...manifests.queue import QUEUE_LABEL
from .api import Api

DRAFT_SECONDS = 90
_TRIES = 25


def reference(owner: Manifest) -> Manifest:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "blockOwnerDeletion": True}


def _is_taken(job: Manifest) -> bool:
    return QUEUE_LABEL in job["metadata"].get("labels", {})


@contextmanager
def placeholder(api: Api, platform: PlatformInfo, name: str) -> Iterator[Manifest]:
    """An empty Job that expires by itself. With a run's id as its name, it keeps that run from being submitted."""
    spec = transfer.job(platform, name)["spec"] | {"parallelism": 0, "activeDeadlineSeconds": DRAFT_SECONDS}
    made = api.create(
        "jobs", annotated(manifest("batch/v1", "Job", name, platform.namespace, spec=spec), {DRAFT: "true"})
    )
    try:
        yield made
    finally:
        with suppress(Failure):
            api.delete(f"jobs/{name}", uid=made["metadata"]["uid"])


def create_suspended(api: Api, job: Manifest, owner: Manifest) -> Manifest:
    """`owner` is a placeholder."""
    owners = [reference(owner) | ({"controller": True} if _is_taken(owner) else {})]
    job = job | {"metadata": job["metadata"] | {"ownerReferences": owners}, "spec": job["spec"] | {"suspend": True}}
    for _ in range(_TRIES):
        try:
            return api.create("jobs", job)
        except Failure as error:
            if "workload owner not found" not in str(error):  # Kueue has yet to hear of the placeholder
                raise
        time.sleep(0.2)
    return api.create("jobs", job)


def start(api: Api, platform: PlatformInfo, job: Manifest) -> Manifest:
    """Returns the Job."""
    name, made = job["metadata"]["name"], api.create("jobs", job)
    if _is_taken(made):
        api.delete(f"jobs/{name}")
        with placeholder(api, platform, f"{name}-owner") as owner:
            made = create_suspended(api, job, owner)
            api.patch(f"jobs/{name}", {"metadata": {"ownerReferences": None}, "spec": {"suspend": False}})
    return made
