"""Groups runs into their sweeps, and ranks them."""

import json
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..agent.record import Sweep
from ..agent.volume import metrics
from ..errors import UsageError
from ..manifests.identity import digest
from ..text import line
from .status import CUT_SHORT, RunStatus, typed


class Ranking(NamedTuple):
    metric: str
    ascending: bool


class SweepStatus(NamedTuple):
    """The fields are those of `sweeps` in `tfeks status --json`."""

    id: str
    keys: list[str]  # that are swept
    trials: list[str]  # the best first
    ranked: int  # how many of those have a rank
    ranking: Ranking | None
    best: str | None  # of those that have succeeded
    states: dict[str, int]
    cost_usd: float | None
    budget_usd: float | None
    saved_seconds: float | None  # what the pruned trials would have needed to end, by the mean of those that have
    saved_usd: float | None
    seconds: float  # that its trials have run


class Group(NamedTuple):
    sweep: Sweep
    trials: list[RunStatus]


def groups(runs: Sequence[RunStatus], own: Collection[str] = ()) -> list[Group]:
    """The sweeps with one of the `own` runs come first, and then the newest. A run can be a trial of several."""
    found: dict[str, Group] = {}
    by_age = sorted(runs, key=lambda run: run.updated or run.created or "")
    for run in by_age:
        for sweep in map(Sweep.of, run.sweeps):  # the settings that the user has given last count
            found[sweep.id] = Group(sweep, found[sweep.id].trials if sweep.id in found else [])
            found[sweep.id].trials.append(run)
    # A trial that has not started under this release does not name its sweep.
    if unnamed := [run for run in by_age if run.trial and not run.sweeps]:
        named = {_shared(each.trials[0], each.sweep.keys): each.sweep.id for each in found.values()}
        for run in unnamed:
            shared = _shared(run, run.trial)
            name = named.get(shared) or f"{run.id.rpartition('-')[0]}-sweep-{digest(shared)}".lstrip("-")
            found.setdefault(name, Group(Sweep(name, sorted(run.trial)), [])).trials.append(run)

    def recency(group: Group) -> tuple[bool, str]:
        return any(run.id in own for run in group.trials), max(run.created or "" for run in group.trials)

    return sorted(found.values(), key=recency, reverse=True)


def _shared(run: RunStatus, keys: Collection[str]) -> str:
    """As JSON, because 1 and 1.0 are equal in Python."""
    fixed = typed(run.settings, "hyperparameters", dict) or {}
    settings = run.settings | {"commands": None, "hyperparameters": fixed | dict.fromkeys(keys)}
    return json.dumps([run.id.rpartition("-")[0], sorted(keys), settings], sort_keys=True)


def same_sweep(runs: Sequence[RunStatus], trial: RunStatus) -> list[RunStatus]:
    """The trials of its latest sweep; or itself alone."""
    latest = trial.sweeps[-1]["id"] if trial.sweeps else None
    found = (each.trials for each in groups(runs) if trial in each.trials and latest in (None, each.sweep.id))
    return sorted(next(found, [trial]), key=lambda run: run.id)


def require_metric(runs: Sequence[RunStatus], metric: str) -> None:
    if (names := sorted({name for run in runs for name in run.metrics})) and metric not in names:
        raise UsageError(line(f"--metric: no run has the metric {metric}. Use one of: {', '.join(names)}."))


def ranked(runs: Sequence[RunStatus], ranking: Ranking) -> list[RunStatus]:
    """Those that have the metric, the best first. Only a success has its model, so those come before all others."""
    metric = ranking.metric
    scored = [run for run in runs if metrics.is_finite(run.metrics.get(metric)) and not metrics.diverged(run.metrics)]
    scored.sort(key=lambda run: run.metrics[metric], reverse=not ranking.ascending)
    return sorted(scored, key=lambda run: (run.state in CUT_SHORT, run.state == "pruned", run.state != "succeeded"))


def ranking_by(metric: str, ascending: bool | None, mode: str | None = None) -> Ranking:
    return Ranking(metric, metrics.lower_is_better(metric, mode) if ascending is None else ascending)


def summary(group: Group, metric: str | None = None, ascending: bool | None = None) -> SweepStatus:
    """`metric` and `ascending` override the sweep's own."""
    sweep, trials = group
    name = metric or sweep.metric or metrics.preferred({name for run in trials for name in run.metrics})
    ranking = ranking_by(name, ascending, sweep.mode if metric in (None, sweep.metric) else None) if name else None
    scored = ranked(trials, ranking) if ranking else []
    rest = sorted({run.id for run in trials} - {run.id for run in scored})
    costs = [run.cost_usd for run in trials if run.cost_usd is not None]
    return SweepStatus(
        sweep.id,
        sweep.keys,
        [*(run.id for run in scored), *rest],
        len(scored),
        ranking,
        next((run.id for run in scored if run.state == "succeeded"), None),
        dict(Counter(run.state for run in trials).most_common()),
        round(sum(costs), 4) if costs else None,
        sweep.budget_usd,
        *_saved(trials),
        round(sum(run.seconds or 0 for run in trials), 1),
    )


def _saved(trials: Sequence[RunStatus]) -> tuple[float | None, float | None]:
    whole = [run for run in trials if run.state == "succeeded" and run.seconds]
    pruned = [run for run in trials if run.state == "pruned"]
    if not whole or not pruned:
        return None, None
    usual = statistics.mean(run.seconds or 0 for run in whole)
    seconds = sum(max(usual - (run.seconds or 0), 0) for run in pruned)
    usd = statistics.mean(run.cost_usd or 0 for run in whole) / usual * seconds
    return round(seconds, 1), round(usd, 4) or None
