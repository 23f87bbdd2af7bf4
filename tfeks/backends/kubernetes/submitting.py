"""Creates a run's objects without Pulumi, whole or not at all.

A Job has to exist before it can own its ConfigMaps, but must not start without them. So it begins as a suspended
draft, owned by an empty Job that expires. One patch then hands it to the platform and lets it start. If the command
dies before that, Kubernetes removes the draft with its owner.
"""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...agent import layout
from ...config import PlatformInfo, RunSpec
from ...errors import AlreadyExists, Failure
from ...manifests import Manifest, Run, run_objects, transfer
from ...manifests.common import DRAFT, OWNER, annotated, manifest
from ...manifests.queue import QUEUE_LABEL
from .api import Api
from .jobs import Job
from .ledger import Ledger

KEPT_SECONDS = 3600  # after a run's end, for `kubectl describe`
_DRAFT_SECONDS = 90
_DELETE_SECONDS = 120


def submit(api: Api, ledger: Ledger, spec: RunSpec, run: Run, *, owner: str) -> None:
    """Raises AlreadyExists if the run has a Job."""
    files, (objects,) = run_objects(spec, run)
    origin = json.loads(objects.origin["data"][layout.ORIGIN_FILE]) | {"owner": owner}
    objects.origin["data"][layout.ORIGIN_FILE] = json.dumps(origin)
    job = annotated(objects.job, {OWNER: owner, DRAFT: "true"})
    labels = dict(job["metadata"]["labels"])
    queue = labels.pop(QUEUE_LABEL, None)
    # The id is noted first: a note too many costs a look at the volume, and one too few could repeat a finished run.
    parent = ledger.note({run.id: ""})
    with placeholder(api, spec.platform, f"tfeks-submit-{uuid.uuid4().hex[:8]}") as expiring:
        job["metadata"] |= {"labels": labels, "ownerReferences": [_reference(expiring)]}
        job["spec"] |= {"suspend": True, "ttlSecondsAfterFinished": KEPT_SECONDS}
        draft = api.create("jobs", job)
        for item in (*files, *objects.supporting):
            _create_owned(api, item, draft)
        metadata = {
            "ownerReferences": [_reference(parent)],
            "annotations": {DRAFT: None},
            "labels": {QUEUE_LABEL: queue},
        }
        metadata["uid"] = draft["metadata"]["uid"]  # fails if someone else has replaced the draft
        if api.patch(f"jobs/{run.id}", {"metadata": metadata, "spec": {"suspend": bool(queue)}}) is None:
            raise Failure(f"submitting {run.id} took too long, and was undone. Try again.")


def delete(api: Api, job: Job) -> None:
    """Returns when it and all that it owns have gone. Raises AlreadyExists if another Job has taken its name."""
    path = f"jobs/{job.manifest['metadata']['name']}"
    api.delete(path, "Foreground", job.uid)
    deadline = time.monotonic() + _DELETE_SECONDS
    while (found := api.get(path)) and found["metadata"]["uid"] == job.uid:
        if time.monotonic() > deadline:
            raise Failure(f"the old Job of {found['metadata']['name']} is still being deleted. Try again later.")
        time.sleep(0.2)


def _reference(owner: Manifest) -> Manifest:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "blockOwnerDeletion": True}


def _create_owned(api: Api, item: Manifest, job: Manifest) -> None:
    kind = {"NetworkPolicy": "networkpolicies"}.get(item["kind"], f"{item['kind'].lower()}s")
    owned = item | {"metadata": item["metadata"] | {"ownerReferences": [_reference(job)]}}
    for _ in range(100):
        with suppress(AlreadyExists):
            api.create(kind, owned)
            return
        # Pulumi's copy, which has no owner, has the same content. An earlier Job's is about to be removed.
        found = api.get(f"{kind}/{item['metadata']['name']}")
        if found and not found["metadata"].get("ownerReferences"):
            return
        time.sleep(0.2)
    raise Failure(f"the {item['kind']} {item['metadata']['name']} of an earlier Job is in the way. Try again later.")


@contextmanager
def placeholder(api: Api, platform: PlatformInfo, name: str) -> Iterator[Manifest]:
    """An empty Job that expires by itself. With a run's id as its name, it keeps that run from being submitted."""
    spec = transfer.job(platform, name)["spec"] | {"parallelism": 0, "activeDeadlineSeconds": _DRAFT_SECONDS}
    made = api.create(
        "jobs", annotated(manifest("batch/v1", "Job", name, platform.namespace, spec=spec), {DRAFT: "true"})
    )
    try:
        yield made
    finally:
        with suppress(Failure):
            api.delete(f"jobs/{name}", uid=made["metadata"]["uid"])
