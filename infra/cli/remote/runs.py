"""Which runs there are, and which of them a command is about."""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from ...config.problems import nearest
from ...pod import layout
from ...workload import Manifest
from ...workload.common import RUN_LABEL
from ..common import Failure, UsageError, say
from .api import Api, Unreachable
from .states import Deployed, RunStatus, status_of
from .text import line
from .volume import Volume

POLL_SECONDS = 2
_OUTAGE_SECONDS = 300


def deployed(api: Api) -> dict[str, Deployed]:
    jobs = api.items("jobs", labelSelector=RUN_LABEL)
    if not jobs:
        return {}
    pods = api.items("pods", labelSelector=RUN_LABEL)
    launches = {
        _run(each): json.loads(each["data"][layout.LAUNCH_FILE])
        for each in api.items("configmaps", labelSelector=RUN_LABEL)
        if layout.LAUNCH_FILE in each.get("data", {})
    }
    # A busy namespace has thousands of events, and they matter only while something waits.
    short = any(
        job["status"].get("ready", 0) < job["spec"]["parallelism"] and not Deployed(job).verdict for job in jobs
    )
    events = api.items("events") if short else []
    live = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
    placed = {_run(pod) for pod in live if pod["spec"].get("nodeName")}
    return {
        _run(job): Deployed(job, _pods_of(job, pods), events, launches.get(_run(job), {}), bool(placed - {_run(job)}))
        for job in jobs
    }


def _run(item: Manifest) -> str:
    return str(item["metadata"]["labels"][RUN_LABEL])


def _pods_of(job: Manifest, pods: Sequence[Manifest]) -> list[Manifest]:
    uid = job["metadata"]["uid"]
    return [pod for pod in pods if pod["metadata"]["labels"].get("batch.kubernetes.io/controller-uid") == uid]


def resolve(given: str, known: Iterable[str]) -> str:
    ids = sorted(set(known))
    matches = [given] if given in ids else [run for run in ids if given and run.startswith(given)]
    if len(matches) > 1:
        shown = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
        raise UsageError(line(f"{len(matches)} runs begin with {given}: {shown}. Give more of the id."))
    if not matches:
        match = nearest(given, ids)
        advice = f"Did you mean {match}?" if match else "`tfeks status` lists the runs."
        raise UsageError(line(f"there is no run {given}. {advice}"))
    return matches[0]


def choose(given: str | None, jobs: Iterable[str], volume: Volume) -> list[str]:
    """The run that `given` names; else the deployed runs; else the newest on the volume."""
    ids = sorted(jobs)
    if given is not None:
        return [given if given in ids else resolve(given, [*ids, *volume.run_ids()])]
    if ids:
        return ids
    stored = [status_of(each["id"], each, None) for each in volume.runs(volume.run_ids())]
    if not stored:
        raise Failure("there is no run yet, deployed or on the volume. Start one with `pulumi up`.")
    return [max(stored, key=lambda run: run.updated or run.created or "").id]


def statuses(ids: Sequence[str], jobs: dict[str, Deployed], volume: Volume) -> list[RunStatus]:
    return [status_of(each["id"], each, jobs.get(each["id"])) for each in volume.runs(ids)]


class Watch:
    """Follows runs through their Jobs, says when their state changes, and sits out a short outage."""

    def __init__(self, api: Api, jobs: dict[str, Deployed], ids: Sequence[str]) -> None:
        self.jobs, self._api, self._ids = jobs, api, ids
        self._told: dict[str, str] = {}
        self._failing_since: float | None = None

    @property
    def unfinished(self) -> list[str]:
        return [run for run in self._ids if run in self.jobs and not self.jobs[run].ended]

    @property
    def reachable(self) -> bool:
        return self._failing_since is None

    def pause(self, seconds: float = POLL_SECONDS) -> None:
        self._tell()
        time.sleep(seconds)
        try:
            self.jobs, self._failing_since = deployed(self._api), None
        except Unreachable as error:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                say(f"warning: {error} Still trying.", "yellow")
            if time.monotonic() - self._failing_since > _OUTAGE_SECONDS:
                raise

    def _tell(self) -> None:
        for run in self.unfinished:
            status = status_of(run, None, self.jobs[run])
            news = " ".join([status.state + (":" if status.waiting else ""), *(w["message"] for w in status.waiting)])
            if status.state in ("waiting", "running") and self._told.get(run) != news:
                self._told[run] = news
                say(f"{run} is {news}")


RunArgument = Annotated[
    str | None,
    typer.Argument(
        help="A run's id, or its beginning. Default: the deployed runs, else the newest.", show_default=False
    ),
]
