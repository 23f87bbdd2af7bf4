"""Submits, stops and retries the runs of a cluster."""

import base64
import json
from contextlib import suppress
from dataclasses import replace

from ...agent import layout
from ...agent.volume.wire import Message
from ...config import PlatformInfo, RunSpec
from ...config.loading import stored_run
from ...cost import worst_case_usd
from ...errors import AlreadyExists, Failure, UsageError
from ...manifests import Manifest, Run, runs
from ...manifests.common import DRAFT, OWNER, RUN_LABEL, STOPPED
from ...manifests.identity import digest
from ..base import OnProgress, Progress, Submission, Volume
from ..status import status_of
from . import jobs, submitting
from .api import Api

_READ_AT = ".read"  # among the noted ids: which of Pulumi's Jobs there were when the volume's runs were last noted
_MOST_CODE_BYTES = 256 * 2**20  # each submitted run has a copy of the code in the cluster's database


class Control:
    def __init__(self, api: Api, platform: PlatformInfo, volume: Volume, progress: OnProgress) -> None:
        self._api, self._platform, self._volume, self._progress = api, platform, volume, progress

    def submit(self, spec: RunSpec) -> Submission:
        """A run that failed or was stopped is submitted again, with the settings at hand."""
        wanted = runs(spec)
        if spec.code and len(spec.code.archive) * len(wanted) > _MOST_CODE_BYTES:
            raise UsageError(f"{len(wanted)} trials would need too many copies of the code. Submit fewer at once.")
        found = {job["metadata"]["name"]: job for job in self._api.items("jobs", labelSelector=RUN_LABEL)}
        stored, owner = self._stored_ids(found), self._api.user()
        unchanged = {}
        for run in wanted:
            state = self._state_that_stands(run.id, found.get(run.id), run.id in stored)
            if state is None:
                try:
                    submitting.submit(self._api, spec, run, owner=owner)
                except AlreadyExists:  # someone else was quicker
                    state = "queued"
            if state:
                unchanged[run.id] = state
        return Submission([run.id for run in wanted], unchanged, worst_case_usd(spec))

    def _stored_ids(self, found: dict[str, Manifest]) -> set[str]:
        """The runs on the volume. Reading it takes seconds, so it is read only when Pulumi's Jobs have changed."""
        declared = digest(sorted(job["metadata"]["uid"] for job in found.values() if not jobs.Job(job).submitted))
        noted = submitting.note(self._api, self._platform, {}).get("data", {})
        if noted.get(_READ_AT) != declared:
            ids = {each: "" for each in (*found, *self._volume.run_ids()) if each.replace("-", "").isalnum()}
            noted = submitting.note(self._api, self._platform, ids | {_READ_AT: declared})["data"]
        return set(noted)

    def _state_that_stands(self, run: str, manifest: Manifest | None, stored: bool) -> str | None:
        """None if the run is to be submitted. An ended Job that is in the way is then gone."""
        if manifest:
            job, metadata = jobs.Job(manifest), manifest["metadata"]
            if DRAFT not in metadata.get("annotations", {}) and not metadata.get("deletionTimestamp"):
                job = jobs.find(self._api).get(run, job)
                state = status_of(run, None, job).state
                if state not in ("failed", "stopped") or not job.submitted:
                    return "queued" if state == "waiting" and manifest["spec"].get("suspend") else state
            submitting.delete(self._api, run)
        return "succeeded" if stored and self._record(run).get("status") == "succeeded" else None

    def _record(self, run: str) -> Message:
        return dict(next(iter(self._volume.runs([run])))["record"])

    def stop(self, run: str) -> None:
        """Through the Job's deadline, which gives the pods their grace period and keeps the Job as it is for Pulumi."""
        job, user = self._api.get(f"jobs/{run}"), self._api.user()
        if job is None:
            return
        queued = job["spec"].get("suspend")
        if not queued:
            marker = {"submission": job["metadata"]["uid"], "by": user}
            try:
                self._volume.put(f".tfeks/{run}/{layout.STOP_FILE}", json.dumps(marker))
            except Failure as error:  # the GPUs are freed all the same
                self._progress(Progress(f"the run's own files will not say who stopped it: {error}", warning=True))
        note = json.dumps({"by": user, "deadline": job["spec"]["activeDeadlineSeconds"]})
        # A suspended Job's deadline does not count. With no pods it needs no quota, and ends as soon as it is its turn.
        spec = {"activeDeadlineSeconds": 1, **({"parallelism": 0} if queued else {})}
        self._api.patch(f"jobs/{run}", {"metadata": {"annotations": {STOPPED: note}}, "spec": spec})

    def retry(self, run: str, job: jobs.Job | None, *, from_scratch: bool) -> None:
        """`job` has ended, if there is one."""
        if job and not job.submitted:
            again = submitting.with_from_scratch(_as_declared(job), from_scratch)
            submitting.delete(self._api, run)
            self._api.create("jobs", again)
            return
        spec, stored = self._from_objects(job) if job else self._from_volume(run)
        if job:
            submitting.delete(self._api, run)
        submitting.submit(self._api, spec, stored, owner=self._api.user(), from_scratch=from_scratch)

    def _from_objects(self, job: jobs.Job) -> tuple[RunSpec, Run]:
        """A run that was stopped in the queue has nothing on the volume."""
        maps = self._api.items("configmaps", labelSelector=f"{RUN_LABEL}={job.launch['id']}")
        chunks = {key: chunk for each in maps for key, chunk in each.get("binaryData", {}).items()}
        origin = next(json.loads(text) for each in maps if (text := each.get("data", {}).get(layout.ORIGIN_FILE)))
        return self._rebuilt(job.launch | origin, b"".join(base64.b64decode(chunks[key]) for key in sorted(chunks)))

    def _from_volume(self, run: str) -> tuple[RunSpec, Run]:
        record = json.loads(self._volume.content(f"runs/{run}/run.json") or "{}")
        archive = self._volume.content(f"runs/{run}/source.tar.gz")
        if "keys" not in record or (record["settings"]["code"] and not archive):
            raise Failure(f"the folder of {run} lacks its code or its settings. Use `tfeks submit` with the same code.")
        return self._rebuilt(record, archive or b"")

    def _rebuilt(self, record: Message, archive: bytes) -> tuple[RunSpec, Run]:
        run = Run(record["id"], record["trial"], record["settings"])
        if not run.id.endswith(digest(run.settings)):
            raise Failure(f"the stored settings of {run.id} have been changed, so they are no longer that run's.")
        spec = stored_run(record["keys"], run.settings, archive, self._platform)
        return replace(spec, code=spec.code and replace(spec.code, git=record.get("git"))), run

    def forget(self, run_id: str) -> None:
        job = self._api.get(f"jobs/{run_id}")
        if job and jobs.Job(job).submitted:
            submitting.delete(self._api, run_id)
        with suppress(Failure):  # an older stack has no such list
            submitting.note(self._api, self._platform, {run_id: None})


def _as_declared(job: jobs.Job) -> Manifest:
    """Pulumi's Job without what Kubernetes, Kueue and `stop` have added. Pulumi knows it by its name."""
    metadata, spec = job.manifest["metadata"], job.manifest["spec"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key not in (STOPPED, OWNER)}
    spec = {key: value for key, value in spec.items() if key not in ("selector", "suspend")}
    spec |= {
        "parallelism": spec["completions"],
        "activeDeadlineSeconds": job.stop.get("deadline", spec["activeDeadlineSeconds"]),
    }
    for values in spec["template"]["metadata"].values():
        for key in [key for key in values or () if key.endswith(("controller-uid", "job-name")) or "kueue" in key]:
            del values[key]
    kept = {"name": metadata["name"], "labels": metadata["labels"], "annotations": annotations}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": kept, "spec": spec}
