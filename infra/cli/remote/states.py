"""A run's state, from what the cluster says and what the volume says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...pod import layout
from ...workload import Manifest
from . import records, waiting
from .wire import Message

T = TypeVar("T")
# The last two come first, while the pods are still being stopped.
_VERDICTS = {"Complete": "succeeded", "Failed": "failed", "SuccessCriteriaMet": "succeeded", "FailureTarget": "failed"}


@dataclass(frozen=True)
class Deployed:
    """A run that has a Job."""

    job: Manifest
    pods: Sequence[Manifest] = ()
    events: Sequence[Manifest] = ()
    launch: Message = field(default_factory=dict)
    others_running: bool = False

    @property
    def verdict(self) -> Manifest:
        """The condition that ends the Job; empty while it goes on."""
        conditions = self.job.get("status", {}).get("conditions", [])
        true = {each["type"]: each for each in conditions if each["status"] == "True"}
        return next((true[kind] for kind in _VERDICTS if kind in true), {})

    @property
    def ended(self) -> bool:
        """Whether the pods have stopped, and so have written all that they will."""
        return self.verdict.get("type") in ("Complete", "Failed")


@dataclass
class RunStatus:
    """The fields are those of `tfeks status --json`."""

    id: str
    state: str = "unknown"  # or waiting, running, succeeded, failed, stopped
    deployed: bool = False
    reason: str | None = None
    waiting: list[Message] = field(default_factory=list)
    attempts: int | None = None
    created: str | None = None
    updated: str | None = None
    trial: Message = field(default_factory=dict)
    metrics: Message = field(default_factory=dict)
    settings: Message = field(default_factory=dict)
    last_output: str | None = None
    problem: str | None = None  # with its run.json
    rank: int | None = None
    warnings: list[str] = field(default_factory=list)
    git: Message | None = None  # commit, dirty


def _typed(source: Message, key: str, kind: type[T]) -> T | None:
    value = source.get(key)
    return value if isinstance(value, kind) else None


def status_of(run: str, stored: Message | None, deployed: Deployed | None) -> RunStatus:
    """`stored` is from `records.read_run`."""
    stored = stored or {}
    record: Message = stored.get("record", {})
    described = (deployed.launch if deployed else {}) or record
    status = RunStatus(
        run,
        attempts=_typed(record, "attempts", int),
        created=_typed(record, "created", str),
        updated=_typed(record, "updated", str),
        trial=_typed(described, "trial", dict) or {},
        settings=_typed(described, "settings", dict) or {},
        metrics=stored.get("metrics", {}),
        problem=stored.get("problem"),
        warnings=[each for each in _typed(record, "warnings", list) or [] if isinstance(each, str)],
        git=_typed(record, "git", dict),
    )
    if deployed:
        _from_job(status, record, deployed)
    elif record.get("status") == "running":
        status.state, status.reason = "stopped", "its Job is gone, and it did not record how it ended."
    elif record.get("status") in ("succeeded", "failed"):
        status.state = "stopped" if record["status"] == "failed" and record.get("interrupted") else record["status"]
        if status.state != "succeeded":
            status.reason, status.last_output = _typed(record, "reason", str), _typed(record, "last_output", str)
    elif record:
        status.problem = "its run.json has no status that tfeks knows."
    return status


def _from_job(status: RunStatus, record: Message, deployed: Deployed) -> None:
    metadata = deployed.job["metadata"]
    status.deployed, status.created = True, status.created or metadata["creationTimestamp"]
    if status.problem == records.MISSING:  # as expected until the first pod starts
        status.problem = None
    if deployed.verdict:
        status.state = _VERDICTS[deployed.verdict["type"]]
        if status.state == "succeeded":
            status.warnings = status.warnings or _warnings(deployed)
        else:
            own = record if record.get("submission") == metadata["uid"] else {}  # not an earlier Job's
            reason, output = _failure(deployed)
            decided = own.get("status") == "failed" and not own.get("interrupted")
            status.reason = (_typed(own, "reason", str) if decided else None) or reason
            status.last_output = _typed(own, "last_output", str) or output or None
    elif metadata.get("deletionTimestamp"):
        status.state, status.reason = "stopped", "its Job is being deleted."
    else:
        causes = Counter(_causes(deployed))
        status.state = "waiting" if causes else "running"
        status.waiting = [{"cause": cause.kind, "pods": pods, "message": cause.text} for cause, pods in causes.items()]


def _warnings(deployed: Deployed) -> list[str]:
    """On success the launcher's termination message is `succeeded`, then a line for each warning."""
    states = [each.get("state", {}) for pod in deployed.pods for each in waiting.containers(pod)]
    messages = [state.get("terminated", {}).get("message", "").splitlines() for state in states]
    return list(dict.fromkeys(text for lines in messages if lines[:1] == ["succeeded"] for text in lines[1:] if text))


def _causes(deployed: Deployed) -> list[waiting.Cause]:
    pods = [pod for pod in deployed.pods if pod["status"]["phase"] != "Failed"]
    causes = [
        waiting.pending(pod, deployed.events, others_running=deployed.others_running)
        for pod in pods
        if pod["status"]["phase"] == "Pending"
    ]
    return causes + [waiting.no_pod(deployed.job, deployed.events)] * (deployed.job["spec"]["parallelism"] - len(pods))


def _failure(deployed: Deployed) -> tuple[str, str]:
    """The reason and the last output, as far as Kubernetes has kept them."""
    pods = sorted(deployed.pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]), reverse=True)
    ends: list[tuple[str, Manifest]] = [
        (f"the {each['name']} container of {pod['metadata']['name']}", each.get(key, {}).get("terminated", {}))
        for pod in pods
        for each in waiting.containers(pod)
        for key in ("state", "lastState")
    ]
    for _, end in ends:
        if end.get("exitCode") == layout.FATAL and end.get("message"):
            reason, _, output = end["message"].partition("\n")
            return reason, output
    if any(each.get("reason") == "DeadlineExceeded" for each in (deployed.verdict, *(pod["status"] for pod in pods))):
        return "it ran out of time. Raise training.timeouts.total or training.budgetUsd to resume.", ""
    for where, end in ends:
        if end.get("reason") == "OOMKilled":
            return f"{where} ran out of memory. Raise its resources.limits.memory.", ""
    for where, end in ends:
        if end.get("exitCode") not in (None, 0, layout.TERMINATED):
            return f"{where} exited with status {end['exitCode']}.", end.get("message", "")
    messages = [*(pod["status"].get("message") for pod in pods), deployed.verdict.get("message"), "its Job failed."]
    return next(filter(None, messages)), ""
