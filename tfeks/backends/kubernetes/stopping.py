"""Ends runs through their Jobs' deadline, which gives the pods their grace period and leaves Pulumi its Jobs."""

import itertools
import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from ...agent import layout
from ...agent.volume.copying import items_of
from ...errors import AlreadyExists, Failure
from ...manifests import Manifest
from ...manifests.common import RUN_LABEL, STOPPED
from ..base import OnProgress, Progress, Volume
from .api import Api, together
from .jobs import Job, is_draft


def stop(api: Api, volume: Volume, ids: Collection[str], progress: OnProgress) -> None:
    """The queued ones first, or each run that is stopped would let another start."""
    user, marked, left = api.user(), set[str](), set(ids)
    while left:
        listed = api.items("jobs", labelSelector=RUN_LABEL)
        found = [job for job in listed if job["metadata"]["name"] in left and not is_draft(job)]
        live = [job for job in found if not Job(job).stop and not Job(job).final_condition]
        queued = [job for job in live if job["spec"].get("suspend")]
        unmarked = [job for job in live if not job["spec"].get("suspend") and Job(job).uid not in marked]
        marked.update(Job(job).uid for job in unmarked)
        # To reach the volume takes seconds, so that goes on beside the rest, and those Jobs are read again after it.
        chosen = queued if queued or unmarked else live
        with ThreadPoolExecutor(1) as beside:
            stopped = beside.submit(together, partial(_stop, api, user), chosen)
            if unmarked:
                _say_who(volume, unmarked, user, progress)
            left = {job["metadata"]["name"] for job in live} - set(stopped.result())


def _say_who(volume: Volume, jobs: list[Manifest], user: str, progress: OnProgress) -> None:
    markers = {
        f".tfeks/{job['metadata']['name']}/{layout.STOP_FILE}": json.dumps({"submission": Job(job).uid, "by": user})
        for job in jobs
    }
    try:
        volume.write(itertools.chain(*(items_of(path, text.encode()) for path, text in markers.items())))
    except Failure as error:  # the GPUs are freed all the same
        progress(Progress(f"a notification will not say who stopped it: {error}", warning=True))


def _stop(api: Api, user: str, job: Manifest) -> str | None:
    """Its name; or None if it has changed since it was read, and may have ended."""
    note = json.dumps({"by": user, "deadline": job["spec"]["activeDeadlineSeconds"]})
    # A suspended Job's deadline does not count. With no pods it needs no quota, and ends when it is its turn.
    spec = {"activeDeadlineSeconds": 1, **({"parallelism": 0} if job["spec"].get("suspend") else {})}
    metadata = {"annotations": {STOPPED: note}, "resourceVersion": job["metadata"]["resourceVersion"]}
    with suppress(AlreadyExists):
        api.patch(f"jobs/{job['metadata']['name']}", {"metadata": metadata, "spec": spec})
        return str(job["metadata"]["name"])
    return None
