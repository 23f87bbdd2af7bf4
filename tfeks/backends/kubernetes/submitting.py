"""Creates the objects of runs without Pulumi, each run whole or not at all.

A Job has to exist before it can own its ConfigMaps, but must not start without them. So it begins as a suspended
draft, owned by an empty Job that expires. One patch then hands it to the platform and lets it start. If the command
dies before that, Kubernetes removes the draft with its owner.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...agent import layout
from ...config import RunSpec
from ...errors import AlreadyExists, Failure
from ...manifests import Manifest, Run, RunObjects, run_objects
from ...manifests.common import DRAFT, OWNER, annotated
from ...manifests.queue import QUEUE_LABEL
from .api import Api, together
from .jobs import Job
from .ledger import Ledger
from .unqueued import create_suspended, placeholder, reference

KEPT_SECONDS = 3600  # after a run's end, for `kubectl describe`
_DELETE_SECONDS = 120
_BATCH = 32  # trials that share one copy of the launcher and the code. Their drafts must not expire meanwhile


def submit(api: Api, ledger: Ledger, spec: RunSpec, runs: Sequence[Run], *, owner: str) -> Iterator[Run]:
    """Yields each run once it has been submitted. One that has a Job by now is left out."""
    # The ids are noted first: a note too many costs a look at the volume, and one too few could repeat a finished run.
    parent = ledger.note({run.id: "" for run in runs}) if runs else {}
    for start in range(0, len(runs), _BATCH):
        yield from _submit_batch(api, spec, runs[start : start + _BATCH], owner, parent)


def _submit_batch(api: Api, spec: RunSpec, runs: Sequence[Run], owner: str, parent: Manifest) -> list[Run]:
    name = f"tfeks-submit-{uuid.uuid4().hex[:8]}"
    files, each = run_objects(spec, *runs, shared_as=name)
    with placeholder(api, spec.platform, name) as expiring:
        made = together(lambda objects: _draft(api, objects, owner, expiring), each)
        drafts = [(objects, draft) for objects, draft in zip(each, made, strict=True) if draft]
        owned = [(item, [draft for _, draft in drafts]) for item in files if drafts]
        owned += [(item, [draft]) for objects, draft in drafts for item in objects.supporting]
        together(lambda pair: _create_owned(api, *pair), owned)
        together(lambda pair: _release(api, pair[0], pair[1], parent), drafts)
    return [objects.run for objects, _ in drafts]


def _draft(api: Api, objects: RunObjects, owner: str, expiring: Manifest) -> Manifest | None:
    origin = json.loads(objects.origin["data"][layout.ORIGIN_FILE]) | {"owner": owner}
    objects.origin["data"][layout.ORIGIN_FILE] = json.dumps(origin)
    job = annotated(objects.job, {OWNER: owner, DRAFT: "true"})
    labels = {key: value for key, value in job["metadata"]["labels"].items() if key != QUEUE_LABEL}
    job["metadata"] |= {"labels": labels}
    job["spec"] |= {"ttlSecondsAfterFinished": KEPT_SECONDS}
    with suppress(AlreadyExists):
        return create_suspended(api, job, expiring)
    return None


def _release(api: Api, objects: RunObjects, draft: Manifest, parent: Manifest) -> None:
    queue, run = objects.job["metadata"]["labels"].get(QUEUE_LABEL), objects.run.id
    metadata = {"ownerReferences": [reference(parent)], "annotations": {DRAFT: None}, "labels": {QUEUE_LABEL: queue}}
    metadata["uid"] = draft["metadata"]["uid"]  # fails if someone else has replaced the draft
    if api.patch(f"jobs/{run}", {"metadata": metadata, "spec": {"suspend": bool(queue)}}) is None:
        raise Failure(f"submitting {run} took too long, and was undone. Try again.")


def delete(api: Api, job: Job) -> None:
    """Returns when it and all that it owns have gone. Raises AlreadyExists if another Job has taken its name."""
    path = f"jobs/{job.manifest['metadata']['name']}"
    api.delete(path, "Foreground", job.uid)
    deadline = time.monotonic() + _DELETE_SECONDS
    while (found := api.get(path)) and found["metadata"]["uid"] == job.uid:
        if time.monotonic() > deadline:
            raise Failure(f"the old Job of {found['metadata']['name']} is still being deleted. Try again later.")
        time.sleep(0.2)


def _create_owned(api: Api, item: Manifest, jobs: list[Manifest]) -> None:
    """It goes with the last of these Jobs."""
    kind = {"NetworkPolicy": "networkpolicies"}.get(item["kind"], f"{item['kind'].lower()}s")
    owned = item | {"metadata": item["metadata"] | {"ownerReferences": [*map(reference, jobs)]}}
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
