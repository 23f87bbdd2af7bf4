"""A run's status, from its files and from whatever executes it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ..agent import record
from ..agent.record import RunRecord
from ..agent.volume import traffic
from ..agent.volume.metrics import is_finite
from ..agent.volume.wire import Message
from ..text import count, line, sentence
from . import speed

T = TypeVar("T")
DONE = ("succeeded", "pruned")
CUT_SHORT = ("failed", "stopped", "unknown")
_GPU_FIELDS = ("percent", "mean_percent", "used_mib", "peak_mib", "total_mib")


@dataclass
class RunStatus:
    """The fields are those of `tfeks status --json`."""

    id: str
    state: str = "unknown"  # or waiting, running, succeeded, pruned, failed, stopped
    deployed: bool = False
    reason: str | None = None
    waiting: list[Message] = field(default_factory=list)
    attempts: int | None = None
    created: str | None = None
    updated: str | None = None
    trial: Message = field(default_factory=dict)
    sweeps: list[Message] = field(default_factory=list)  # those that it is a trial of, the latest last
    progress: Message | None = None  # done, total, unit, and while it runs seconds_left
    seconds: float | None = None  # that it has run, over all its submissions
    metrics: Message = field(default_factory=dict)
    settings: Message = field(default_factory=dict)
    data: Message = field(default_factory=dict)  # what it started on, by path: version, files, bytes
    changed_data: list[str] = field(default_factory=list)  # those paths that an upload has changed since
    last_output: str | None = None
    problem: str | None = None  # with its run.json
    rank: int | None = None
    warnings: list[str] = field(default_factory=list)
    checked: bool = False  # under `strategy: keras`, the divided steps have equalled one process's
    git: Message | None = None  # commit, dirty
    owner: str | None = None
    cost_usd: float | None = None  # so far, over all its submissions
    queue_position: int | None = None  # 1 is next
    gpu: Message | None = None  # percent and used_mib lately, mean_percent, peak_mib, total_mib
    speed: Message | None = None  # under `strategy: keras`: examples_per_second, input, communication, undivided
    # Once it has ended: seconds, node_hours, usd, startup_seconds, restart_seconds, read_gb, written_gb, traffic_usd.
    receipt: Message | None = None

    def join(self, trial: Message, sweep: Message | None) -> None:
        """What its Job is a trial of, whatever it has been before."""
        self.trial = trial or self.trial
        self.sweeps = [
            *(each for each in self.sweeps if not sweep or each["id"] != sweep["id"]),
            *filter(None, [sweep]),
        ]

    def explanation(self) -> list[str]:
        """Why it is in this state, in sentences."""
        waits = [f"{count(each['pods'], 'pod')} waiting: {each['message']}" for each in self.waiting]
        return [sentence(text) for text in (self.reason, *waits, self.problem) if text]

    def outcome(self) -> str:
        verbs = {"stopped": "was stopped", "pruned": "was pruned", "unknown": "is in an unknown state"}
        verb = verbs.get(self.state, self.state)
        why = " ".join(self.explanation())
        return f"{line(self.id)} {verb}" + (f": {why}" if why else ".")


class ActiveRun(Protocol):
    """A run that a backend holds: it has a Job, or a live `tfeks run`."""

    @property
    def ended(self) -> bool: ...  # its processes have written all that they will
    @property
    def tasks(self) -> Sequence[str]: ...  # empty if only its logs can tell
    @property
    def ending(self) -> Message | None: ...  # how it was cut short, for `record.ended`
    def update(self, status: RunStatus) -> None: ...  # without an ending it sets the state, overruling run.json


def typed(source: Message, key: str, kind: type[T]) -> T | None:
    return value if isinstance(value := source.get(key), kind) else None


def _hourly(run: RunRecord, rate: float | None) -> float | None:
    return None if rate is None else round(rate * run.seconds / 3600, 4)


def _receipt(run: RunRecord) -> Message:
    times = {"seconds": run.seconds, "startup_seconds": run.startup_seconds, "restart_seconds": run.restart_seconds}
    volume = {"read_gb": run.read_gb, "written_gb": run.written_gb, "traffic_usd": _traffic_usd(run)}
    return {**times, **volume, "node_hours": _hourly(run, run.nodes), "usd": _usd(run)}


def _traffic_usd(run: RunRecord) -> float:
    return round(traffic.usd(run.read_gb, run.written_gb), 4)


def _usd(run: RunRecord) -> float | None:
    nodes = _hourly(run, run.usd_per_hour)
    return None if nodes is None else round(nodes + _traffic_usd(run), 4)


def status_of(run: str, stored: Message | None, active: ActiveRun | None) -> RunStatus:
    """`stored` is from `Volume.runs`, or None if the volume was not read."""
    found = RunRecord.of(stored["record"]) if stored and stored["record"] else None
    if active and (ending := active.ending):
        found = record.ended(found, ending)  # as it will be once the Job is gone
    status = RunStatus(run, metrics=(stored or {}).get("metrics", {}), problem=(stored or {}).get("problem"))
    if found:
        _describe(status, found)
    if active:
        active.update(status)
    if changed := (stored or {}).get("changed_data"):
        advice = "`tfeks retry RUN --from-scratch` trains it anew"
        status.changed_data = changed
        status.warnings = [*status.warnings, f"Its data has changed since it started: {', '.join(changed)}. {advice}."]
    if status.state == "unknown" and stored and not status.problem:
        status.problem = "its run.json has no status that tfeks knows." if found else "it has no run.json."
    if found and found.seconds and status.state not in ("waiting", "running"):
        status.receipt = _receipt(found)
    status.progress = _progress((stored or {}).get("progress") or {}, status.state)
    return status


def _progress(noted: Message, state: str) -> Message | None:
    done, total, ends = (noted.get(name) for name in ("done", "total", "ends"))
    if not (is_finite(done) and is_finite(total) and noted.get("unit") in ("epoch", "step")):
        return None
    left = max(round(noted["ends"] - time.time()), 0) if state == "running" and is_finite(ends) else None
    return {"done": done, "total": total, "unit": noted["unit"], "seconds_left": left}


def _describe(status: RunStatus, run: RunRecord) -> None:
    status.attempts, status.created, status.updated = run.attempts, run.created, run.updated
    status.trial, status.settings, status.warnings = run.trial, run.settings, run.warnings
    status.sweeps, status.seconds = run.sweeps, run.seconds
    status.checked, status.speed = run.checked, speed.checked(run.speed or {})
    status.git, status.owner, status.cost_usd = run.git, run.owner, _usd(run)
    known = {path: each for path, each in (run.data or {}).items() if each.get("files") or each.get("listed")}
    status.data = {
        path: {name: each.get(name) for name in ("version", "files", "bytes")} for path, each in known.items()
    }
    if run.earlier_data:
        status.warnings = [*status.warnings, "It began on other data, and was resumed with --changed-data."]
    gpu = {name: (run.gpu or {}).get(name) for name in _GPU_FIELDS}
    status.gpu = gpu if all(isinstance(value, int | float) and 0 <= value < 1e12 for value in gpu.values()) else None
    if run.status == "running":
        status.state, status.reason = "stopped", "nothing runs it any more, and it did not record how it ended."
    elif run.status == "succeeded":
        status.state = "succeeded"
    elif run.status == "pruned":
        status.state, status.reason = "pruned", run.reason or None
    elif run.status == "failed":
        status.state = "stopped" if run.interrupted else "failed"
        status.reason, status.last_output = run.reason or None, run.last_output or None
