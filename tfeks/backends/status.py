"""A run's status, from its files and from whatever executes it, and the ranking of runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from ..agent.volume.wire import Message
from ..errors import UsageError
from ..text import count, line, sentence

T = TypeVar("T")
CUT_SHORT = ("failed", "stopped", "unknown")
_GPU_FIELDS = ("percent", "mean_percent", "used_mib", "peak_mib", "total_mib")
_DEFAULT_METRICS = ("val_accuracy", "accuracy", "val_loss", "loss")
_LOWER_IS_BETTER = re.compile(r"loss|error|perplexity|(?<![a-z])(r?mse|mae|mape|wer|err)(?![a-z])", re.IGNORECASE)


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
    owner: str | None = None
    cost_usd: float | None = None  # so far, over all its submissions
    queue_position: int | None = None  # 1 is next
    gpu: Message | None = None  # percent and used_mib lately, mean_percent, peak_mib, total_mib
    receipt: Message | None = None  # once it has ended: seconds, node_hours, usd, startup_seconds, restart_seconds

    def explanation(self) -> list[str]:
        """Why it is in this state, in sentences."""
        waits = [f"{count(each['pods'], 'pod')} waiting: {each['message']}" for each in self.waiting]
        return [sentence(text) for text in (self.reason, *waits, self.problem) if text]

    def outcome(self) -> str:
        verb = {"stopped": "was stopped", "unknown": "is in an unknown state"}.get(self.state, self.state)
        why = " ".join(self.explanation())
        return f"{line(self.id)} {verb}" + (f": {why}" if why else ".")


class ActiveRun(Protocol):
    """A run that a backend holds: it has a Job, or a live `tfeks run`."""

    @property
    def ended(self) -> bool: ...  # its processes have written all that they will
    @property
    def tasks(self) -> Sequence[str]: ...  # empty if only its logs can tell
    def update(self, status: RunStatus, record: Message) -> None: ...  # sets the state, overruling run.json


def typed(source: Message, key: str, kind: type[T]) -> T | None:
    return value if isinstance(value := source.get(key), kind) else None


def _numbers(source: Message, *names: str) -> dict[str, float]:
    return {name: source[name] for name in names if type(source.get(name)) in (int, float) and 0 <= source[name] < 1e12}


def _hourly(record: Message, rate: str) -> float | None:
    found = _numbers(record, rate, "seconds")
    return round(found[rate] * found["seconds"] / 3600, 4) if len(found) == 2 else None


def _receipt(record: Message) -> Message | None:
    times = _numbers(record, "seconds", "startup_seconds", "restart_seconds")
    totals = {"node_hours": _hourly(record, "nodes"), "usd": _hourly(record, "usd_per_hour")}
    return {"startup_seconds": 0, "restart_seconds": 0, **times, **totals} if "seconds" in times else None


def status_of(run: str, stored: Message | None, active: ActiveRun | None) -> RunStatus:
    """`stored` is from `Volume.runs`, or None if the volume was not read."""
    record: Message = stored["record"] if stored else {}
    status = RunStatus(
        run,
        attempts=typed(record, "attempts", int),
        created=typed(record, "created", str),
        updated=typed(record, "updated", str),
        trial=typed(record, "trial", dict) or {},
        settings=typed(record, "settings", dict) or {},
        metrics=(stored or {}).get("metrics", {}),
        problem=(stored or {}).get("problem"),
        warnings=[each for each in typed(record, "warnings", list) or [] if isinstance(each, str)],
        git=typed(record, "git", dict),
        owner=typed(record, "owner", str),
        cost_usd=_hourly(record, "usd_per_hour"),
    )
    if active:
        active.update(status, record)
    elif record.get("status") == "running":
        status.state, status.reason = "stopped", "nothing runs it any more, and it did not record how it ended."
    elif record.get("status") == "succeeded":
        status.state = "succeeded"
    elif record.get("status") == "failed":
        status.state = "stopped" if record.get("interrupted") else "failed"
        status.reason, status.last_output = typed(record, "reason", str), typed(record, "last_output", str)
    elif stored and not status.problem:
        status.problem = "its run.json has no status that tfeks knows." if record else "it has no run.json."
    gpu = _numbers(typed(record, "gpu", dict) or {}, *_GPU_FIELDS)
    status.gpu = gpu if len(gpu) == len(_GPU_FIELDS) else None
    status.receipt = _receipt(record) if status.state not in ("waiting", "running") else None
    return status


class Ranking(NamedTuple):
    metric: str
    ascending: bool


def rank(runs: Sequence[RunStatus], metric: str | None, ascending: bool | None) -> Ranking | None:
    """Sets `rank`: on all runs if a metric is named, else on the trials of the deployed sweep."""
    if metric is None:
        runs = [run for run in [run for run in runs if run.deployed] or runs if run.trial]
        metric = next((name for name in _DEFAULT_METRICS if any(name in run.metrics for run in runs)), None)
    names = sorted({name for run in runs for name in run.metrics})
    if metric is None or not names:
        return None
    if metric not in names:
        raise UsageError(line(f"--metric: no run has the metric {metric}. Use one of: {', '.join(names)}."))
    ascending = bool(_LOWER_IS_BETTER.search(metric)) if ascending is None else ascending
    scored = [run for run in runs if type(run.metrics.get(metric)) in (int, float)]
    scored.sort(key=lambda run: run.metrics[metric], reverse=not ascending)
    scored.sort(key=lambda run: run.state in CUT_SHORT)  # an early score says little, and there may be no model
    for place, run in enumerate(scored, 1):
        run.rank = place
    return Ranking(metric, ascending)
