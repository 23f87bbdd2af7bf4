"""Submits and retries the runs of a cluster. A run's Job has its name, so only one command can make it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from ...agent import layout
from ...agent.ledger import END
from ...agent.record import RunRecord, Sweep
from ...agent.volume import sweeps
from ...agent.volume.versions import Summaries, is_within
from ...config import PlatformInfo, RunSpec
from ...config.loading import stored_run
from ...cost import worst_case_usd
from ...errors import AlreadyExists, Failure
from ...manifests import Manifest, Run, runs
from ...manifests.common import OWNER, RUN_LABEL, STOPPED
from .. import data, stored
from ..base import OnProgress, Progress, Submission, Volume
from ..status import status_of
from . import jobs, keeping, migrations, submitting, transfer, unqueued
from .api import Api, together
from .ledger import READ_AT, Ledger, declared_digest

_MOST_ENDINGS = 200  # in the ledger, which holds 1 MiB
_TURN_SECONDS = 150  # longer than a command that was killed keeps a run's name


class Control:
    def __init__(self, api: Api, platform: PlatformInfo, volume: Volume, ledger: Ledger, progress: OnProgress) -> None:
        self._api, self._platform, self._volume, self._ledger, self._progress = api, platform, volume, ledger, progress

    def submit(self, spec: RunSpec, sizes: Summaries) -> Submission:
        """A run that failed or was stopped is submitted again, with the settings at hand. `sizes` are for the cost."""
        wanted, found, owner = runs(spec), self._bare_jobs(), self._api.user()
        on_volume, states = self._stored_ids(found), dict[str, str | None]()
        records = self._earlier(wanted, found, on_volume)
        measured = self._measure([*spec.data, *data.listed(records)])
        data.require(spec, measured, local=False)
        data.refuse_changed(self._volume, records, measured, local=False)
        try:
            while pending := [run for run in wanted if run.id not in states]:
                found = jobs.find(self._api) if any(run.id in found for run in pending) else found
                states |= self._staying(pending, found, on_volume)
                if new := [run for run in pending if run.id not in states]:
                    self._require_budget(new[0].sweep)
                together(self._delete, [found[run.id] for run in new if run.id in found])
                for run in submitting.submit(self._api, self._ledger, spec, new, owner=owner):
                    states[run.id] = None
                # Another command was quicker with the others, and its Jobs decide.
                found = {run.id: job for run in new if run.id not in states and (job := self._job_after_others(run.id))}
                on_volume.update(run.id for run in new)
        finally:
            if states:
                self._ledger.note_latest(owner, list(states), self._bare_jobs)
        unchanged = {run: state for run, state in states.items() if state}
        return Submission([run.id for run in wanted], unchanged, worst_case_usd(spec, {**sizes, **measured}))

    def _earlier(
        self, wanted: Sequence[Run], found: Mapping[str, jobs.Job], on_volume: set[str]
    ) -> dict[str, RunRecord]:
        """The records of those that have ended."""
        ids = [run.id for run in wanted if (found[run.id].final_condition if run.id in found else run.id in on_volume)]
        return dict(zip(ids, stored.records(self._volume, ids) if ids else (), strict=True))

    def _measure(self, paths: Sequence[str]) -> Summaries:
        """Mounting the datasets takes time, so the usual pod has none."""
        if all(is_within(path, layout.DATA) for path in paths):
            return data.measure(self._volume, paths)
        connect = partial(transfer.connect, self._platform, self._api, self._progress, datasets=True)
        with closing(transfer.RemoteVolume(connect)) as volume:
            return data.measure(volume, paths)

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

    def _staying(self, wanted: Sequence[Run], found: Mapping[str, jobs.Job], on_volume: set[str]) -> dict[str, str]:
        """The state of each run that stays as it is."""
        states, sweep = {}, wanted[0].sweep
        for run in wanted:
            if (job := found.get(run.id)) and not job.is_being_deleted:
                state = status_of(run.id, None, job).state
                if state in ("waiting", "running") or (not job.submitted and state in ("failed", "stopped")):
                    states[run.id] = "queued" if state == "waiting" and job.manifest["spec"].get("suspend") else state
                elif state == "succeeded" and not sweep:
                    states[run.id] = state
        ids = [run.id for run in wanted if run.id not in states and (run.id in found or run.id in on_volume)]
        for name, each in zip(ids, self._volume.runs(ids) if ids else (), strict=True):
            record, job = RunRecord.of(each["record"]), found.get(name)
            if record.is_done_in(sweep) or (job and not job.submitted and not job.is_being_deleted):
                states[name] = status_of(name, each, job).state if job and not job.submitted else record.status
        # A live run that was started by itself, or by another sweep, is ranked in this one too.
        strangers = [
            run for run in states if run in ids or sweep is None or found[run].launch.get("sweep") != sweep._asdict()
        ]
        if sweep and strangers:
            self._volume.join(strangers, sweep._asdict())
        return states

    def _require_budget(self, sweep: Sweep | None) -> None:
        """Its launchers would refuse too, but only once their nodes have booted."""
        if sweep and sweep.budget_usd:
            entries = sweeps.parse(self._volume.content(path := sweeps.path_of(sweep.id)), path)
            if reason := sweeps.overspent(entries, sweep.budget_usd):
                raise Failure(f"nothing was submitted, as {reason}.")

    def _delete(self, job: jobs.Job) -> None:
        with suppress(AlreadyExists):  # another command has replaced it
            submitting.delete(self._api, job)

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
        return jobs.find(self._api, run).get(run) if found else None

    def retry(self, ids: Sequence[str], *, from_scratch: bool, changed_data: bool) -> None:
        """If this is cut short, the volume has all that the next try needs."""
        found, owner = self._ended_jobs(ids), self._api.user()
        check = partial(stored_run, platform=self._platform)
        declared = {run: _as_declared(job) for run, job in found.items() if not job.submitted}
        rebuilt = stored.rebuilt(self._volume, [run for run in ids if run not in declared], check)
        records = dict(zip(ids, stored.records(self._volume, ids), strict=True))
        for sweep in {each.sweeps[-1]["id"]: each.sweeps[-1] for each in records.values() if each.sweeps}.values():
            self._require_budget(Sweep.of(sweep))
        compared = {} if from_scratch or changed_data else records
        measured = self._measure([*(path for spec, _ in rebuilt for path in spec.data), *data.listed(compared)])
        for spec, _ in rebuilt:
            data.require(spec, measured, local=False)
        data.refuse_changed(self._volume, compared, measured, local=False)
        changed = f"another command has just changed {', '.join(ids[:5])}. `tfeks status` shows the state."
        try:
            for run, record in records.items():
                if from_scratch or record.starting_over:
                    with self._in_place_of([run], found):
                        self._volume.start_over(run)
                    found.pop(run, None)
            together(partial(submitting.delete, self._api), list(found.values()))
            for run in (run for run, record in records.items() if record.status == "pruned"):
                self._volume.reprieve(run)
            for run in ids if changed_data else ():
                self._volume.accept_data(run)
            together(partial(self._api.create, "jobs"), list(declared.values()))
            for spec, again in rebuilt:
                if len(list(submitting.submit(self._api, self._ledger, spec, again, owner=owner))) < len(again):
                    raise AlreadyExists
        except AlreadyExists:
            raise Failure(changed) from None
        self._ledger.note_latest(owner, ids, self._bare_jobs)

    def _ended_jobs(self, ids: Sequence[str]) -> dict[str, jobs.Job]:
        """The Jobs of those that have one. The volume then has all that is known of the runs, so the Jobs may go."""
        jobs_of = jobs.find(self._api).get if ids[1:] else self._job_after_others
        found, noted = {run: job for run in ids if (job := jobs_of(run))}, self._ledger.endings()
        if live := [run for run, job in found.items() if not job.ended]:
            raise Failure(f"{live[0]} is queued or running. Stop it first.")
        endings = {run: each for run in ids if (each := found[run].last_word if run in found else noted.get(run))}
        keeping.keep(self._api, self._volume, endings, found)
        return found

    @contextmanager
    def _in_place_of(self, ids: Sequence[str], found: Mapping[str, jobs.Job]) -> Iterator[None]:
        self._volume.kind("runs")  # a pod that has left is replaced before the names are taken, as that expires
        together(partial(submitting.delete, self._api), [found[run] for run in ids if run in found])
        with ExitStack() as held:
            for run in ids:
                held.enter_context(unqueued.placeholder(self._api, self._platform, run))
            yield

    @contextmanager
    def holding(self, ids: Sequence[str], outcome: str) -> Iterator[None]:
        try:
            with self._in_place_of(ids, self._ended_jobs(ids)):
                yield
        except AlreadyExists:
            raise Failure(f"{' or '.join(ids)} has just been submitted again, so {outcome}.") from None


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
