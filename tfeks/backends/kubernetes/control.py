"""Submits, stops and retries the runs of a cluster. A run's Job has its name, so only one command can make it."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from ...agent import layout, record
from ...agent.ledger import END
from ...agent.record import RunRecord
from ...agent.volume.copying import items_of
from ...config import PlatformInfo, RunSpec
from ...config.loading import stored_run
from ...cost import worst_case_usd
from ...errors import AlreadyExists, Failure, UsageError
from ...manifests import Manifest, Run, runs
from ...manifests.common import OWNER, RUN_LABEL, STOPPED
from ...manifests.identity import digest
from ..base import OnProgress, Progress, Submission, Volume
from ..status import status_of
from . import jobs, keeping, migrations, submitting
from .api import Api
from .ledger import READ_AT, Ledger, declared_digest

_MOST_CODE_BYTES = 256 * 2**20  # each submitted run has a copy of the code in the cluster's database
_MOST_ENDINGS = 200  # in the ledger, which holds 1 MiB
_TURN_SECONDS = 150  # longer than a command that was killed keeps a run's name


class Control:
    def __init__(self, api: Api, platform: PlatformInfo, volume: Volume, ledger: Ledger, progress: OnProgress) -> None:
        self._api, self._platform, self._volume, self._ledger, self._progress = api, platform, volume, ledger, progress

    def submit(self, spec: RunSpec) -> Submission:
        """A run that failed or was stopped is submitted again, with the settings at hand."""
        wanted = runs(spec)
        if spec.code and len(spec.code.archive) * len(wanted) > _MOST_CODE_BYTES:
            raise UsageError(f"{len(wanted)} trials would need too many copies of the code. Submit fewer at once.")
        found, owner = self._bare_jobs(), self._api.user()
        found = jobs.find(self._api) if any(run.id in found for run in wanted) else found
        stored, states = self._stored_ids(found), {}
        try:
            for run in wanted:
                states[run.id] = self._submit(spec, run, owner, found.get(run.id), run.id in stored)
        finally:
            if states:
                self._ledger.note_latest(owner, list(states), self._bare_jobs)
        return Submission(list(states), {run: state for run, state in states.items() if state}, worst_case_usd(spec))

    def _bare_jobs(self) -> dict[str, jobs.Job]:
        """Without their pods."""
        found = self._api.items("jobs", labelSelector=RUN_LABEL)
        return {job["metadata"]["name"]: jobs.Job(job) for job in found if not jobs.is_draft(job)}

    def _stored_ids(self, found: Mapping[str, jobs.Job]) -> set[str]:
        """The runs on the volume. Reading it takes seconds, so it is read only when Pulumi's Jobs have changed."""
        noted = self._ledger.note({}).get("data", {})
        if noted.get(READ_AT) != declared_digest(found) or sum(key.startswith(END) for key in noted) > _MOST_ENDINGS:
            ids = {each: "" for each in (*found, *self._volume.run_ids()) if each.replace("-", "").isalnum()}
            noted = self._ledger.note(ids | {READ_AT: declared_digest(found)})["data"]
        return set(noted)

    def _submit(self, spec: RunSpec, run: Run, owner: str, job: jobs.Job | None, stored: bool) -> str | None:
        """The state of a run that stays as it is, or None once it has been submitted."""
        while True:
            with suppress(AlreadyExists):  # another command was quicker, and its Job decides
                if job and not job.is_being_deleted:
                    state = status_of(run.id, None, job).state
                    if state not in ("failed", "stopped") or not job.submitted:
                        return "queued" if state == "waiting" and job.manifest["spec"].get("suspend") else state
                if job:
                    submitting.delete(self._api, job)
                if (job or stored) and self._record(run.id).status == "succeeded":
                    return "succeeded"
                submitting.submit(self._api, self._ledger, spec, run, owner=owner)
                return None
            job = self._job_after_others(run.id)

    def _job_after_others(self, run: str) -> jobs.Job | None:
        """Waits while another command is making the run's Job, or holds its name."""
        deadline, told = time.monotonic() + _TURN_SECONDS, False
        while (found := self._api.get(f"jobs/{run}")) and jobs.is_draft(found):
            if time.monotonic() > deadline:
                raise Failure(f"another command is still changing {run}. Try again later.")
            if not told:
                told = True
                self._progress(Progress(f"Waiting for another command that is changing {run}."))
            time.sleep(0.2)
        return jobs.find(self._api).get(run) if found else None

    def _record(self, run: str) -> RunRecord:
        return RunRecord.of(next(iter(self._volume.runs([run])))["record"])

    def stop(self, run: str) -> None:
        """Through the Job's deadline, which gives the pods their grace period and keeps the Job as it is for Pulumi."""
        user, marked = self._api.user(), None
        while (found := self._api.get(f"jobs/{run}")) and not jobs.is_draft(found):
            job, queued = jobs.Job(found), found["spec"].get("suspend")
            if job.stop or job.final_condition:
                return
            if not queued and marked != job.uid:
                marked, marker = job.uid, json.dumps({"submission": job.uid, "by": user}).encode()
                try:
                    self._volume.write(items_of(f".tfeks/{run}/{layout.STOP_FILE}", marker))
                except Failure as error:  # the GPUs are freed all the same
                    self._progress(Progress(f"a notification will not say who stopped it: {error}", warning=True))
                continue
            note = json.dumps({"by": user, "deadline": found["spec"]["activeDeadlineSeconds"]})
            # A suspended Job's deadline does not count. With no pods it needs no quota, and ends when it is its turn.
            spec = {"activeDeadlineSeconds": 1, **({"parallelism": 0} if queued else {})}
            metadata = {"annotations": {STOPPED: note}, "resourceVersion": found["metadata"]["resourceVersion"]}
            with suppress(AlreadyExists):  # it has changed since, and may have ended
                self._api.patch(f"jobs/{run}", {"metadata": metadata, "spec": spec})

    def retry(self, run: str, *, from_scratch: bool) -> None:
        """If this is cut short, the volume has all that the next try needs."""
        job = self._ended_job(run)
        declared = _as_declared(job) if job and not job.submitted else None
        rebuilt = None if declared else self._from_volume(run)
        try:
            if from_scratch or self._record(run).starting_over:
                with self._in_place_of(run, job):
                    self._volume.start_over(run)
            elif job:
                submitting.delete(self._api, job)
            if declared:
                self._api.create("jobs", declared)
            elif rebuilt:
                submitting.submit(self._api, self._ledger, *rebuilt, owner=self._api.user())
        except AlreadyExists:
            raise Failure(f"another command has just changed {run}. `tfeks status {run}` shows its state.") from None
        self._ledger.note_latest(self._api.user(), [run], self._bare_jobs)

    def _ended_job(self, run: str) -> jobs.Job | None:
        """Its Job, if it has one. The volume then has all that is known of the run, so the Job may be deleted."""
        job = self._job_after_others(run)
        if job and not job.ended:
            raise Failure(f"{run} is queued or running. Stop it first.")
        if found := job.last_word if job else self._ledger.endings().get(run):
            keeping.keep(self._api, self._volume, run, found, job)
        return job

    @contextmanager
    def _in_place_of(self, run: str, job: jobs.Job | None) -> Iterator[None]:
        self._volume.kind("runs")  # a pod that has left is replaced before the name is taken, as that expires
        if job:
            submitting.delete(self._api, job)
        with submitting.placeholder(self._api, self._platform, run):
            yield

    @contextmanager
    def holding(self, run: str) -> Iterator[None]:
        try:
            with self._in_place_of(run, self._ended_job(run)):
                yield
        except AlreadyExists:
            raise Failure(f"{run} has just been submitted again, so nothing was deleted.") from None

    def _from_volume(self, run: str) -> tuple[RunSpec, Run]:
        stored, archive = self._record(run), self._volume.content(f"runs/{run}/{record.SOURCE}")
        if not stored.keys or (stored.settings.get("code") and not archive):
            raise Failure(f"the folder of {run} lacks its code or its settings. Use `tfeks submit` with the same code.")
        if not run.endswith(digest(stored.settings)):
            raise Failure(f"the stored settings of {run} have been changed, so they are no longer that run's.")
        spec = stored_run(migrations.retry_keys(stored), stored.settings, archive or b"", self._platform)
        code = spec.code and replace(spec.code, git=stored.git)
        return replace(spec, code=code), Run(run, stored.trial, stored.settings)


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
    migrations.drop_from_scratch(spec["template"]["spec"])
    kept = {"name": metadata["name"], "labels": metadata["labels"], "annotations": annotations}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": kept, "spec": spec}
