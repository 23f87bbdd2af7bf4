"""Runs as text for people."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache

import typer
from rich.cells import cell_len

from ..agent.volume import metrics
from ..agent.volume.wire import Message
from ..backends import speed
from ..backends.base import Serving
from ..backends.overview import Status
from ..backends.status import RunStatus, typed
from ..backends.sweeps import Ranking, SweepStatus
from ..config.values import format_duration
from ..text import count, line, plain, sentence

COLORS = {"succeeded": "green", "failed": "red", "running": "cyan", "waiting": "yellow", "stopped": "yellow"}
COLORS["pruned"] = "magenta"
_METRICS_IN_A_ROW = 3
_OUTPUT_LINES = 20


def show(lines: Iterable[str]) -> None:
    typer.echo("".join(f"{text}\n" for text in lines), nl=False, color=False if os.environ.get("NO_COLOR") else None)


def age(created: str | None) -> str:
    try:
        then = datetime.fromisoformat((created or "").replace("Z", "+00:00"))
    except ValueError:
        return "-"
    seconds = max((datetime.now(timezone.utc) - then.replace(tzinfo=then.tzinfo or timezone.utc)).total_seconds(), 0)
    size, unit = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if seconds >= 2 * pair[0] - 2)
    return f"{round(seconds / size)}{unit}"


def _state(run: RunStatus) -> str:
    return typer.style(run.state, fg=COLORS.get(run.state))


def _cost(run: RunStatus) -> str:
    return "" if run.cost_usd is None else f"${run.cost_usd:,.2f}"


def _pairs(values: Message, *, digits: int | None = None) -> str:
    def text(value: object) -> str:
        if isinstance(value, float) and digits:
            return f"{value:.{digits}g}"
        if type(value) in (int, float):
            return str(value)
        return line(value if isinstance(value, str) else json.dumps(value, separators=(",", ":")), 40)

    return " ".join(f"{_name(name)}={text(value)}" for name, value in values.items())


@cache  # thousands of runs have the same few
def _name(name: str) -> str:
    return line(name, 40)


def ends(runs: Iterable[RunStatus]) -> None:
    for run in runs:
        show(
            [run.outcome(), *(f"{line(run.id)}: warning: {sentence(text)}" for text in run.warnings), *last_output(run)]
        )


def _headline(run: RunStatus, ranking: Ranking | None) -> Message:
    first = (*([ranking.metric] if ranking else []), *(() if run.progress else ("step", "epoch")))
    names = dict.fromkeys(name for name in (*first, *metrics.by_interest(run.metrics)) if name in run.metrics)
    return {name: run.metrics[name] for name in list(names)[:_METRICS_IN_A_ROW]}


def progress(run: RunStatus, *, time_left: bool = True) -> str:
    if not (at := run.progress):
        return ""
    left = f", {_roughly(at['seconds_left'])} left" if time_left and at["seconds_left"] is not None else ""
    return f"{at['unit']} {round(at['done'], 1):.10g}/{at['total']:.10g}{left}"


def _roughly(seconds: float) -> str:
    return format_duration(round(seconds) if seconds < 90 else round(seconds / 60) * 60)


def _gpu(run: RunStatus) -> str:
    """Lately while it runs; afterwards the mean use and the most memory."""
    if not run.gpu:
        return ""
    percent, used = ("percent", "used_mib") if run.state == "running" else ("mean_percent", "peak_mib")
    return f"{run.gpu[percent]:.0f}% {run.gpu[used] / 1024:.1f}/{run.gpu['total_mib'] / 1024:.0f} GiB"


def _exactness(run: RunStatus) -> str:
    if "inexact" in run.settings:
        return "not checked: each GPU computes on its own rows"
    return "checked: the divided step equals one process's" if run.checked else ""


def _receipt(receipt: Message) -> str:
    total, start, restarts = (
        format_duration(round(receipt[f"{name}seconds"])) for name in ("", "startup_", "restart_")
    )
    nodes = "" if receipt["node_hours"] is None else f", {receipt['node_hours']:.2f} node hours"
    usd = "" if receipt["usd"] is None else f", ${receipt['usd']:,.2f}"
    if receipt["traffic_usd"]:
        moved = f"{receipt['read_gb']:,.1f} GB read and {receipt['written_gb']:,.1f} GB written"
        usd += f" (${receipt['traffic_usd']:,.2f} of it for {moved} on EFS)"
    return f"{total}{nodes}{usd}; {start} went on start-up and {restarts} on restarts"


def overview(status: Status, *, together: bool, most: int | None = None) -> Iterator[str]:
    """A table for each sweep, and one for the other runs; or `together` just one. `most` limits the rows of each."""
    by_id, parts = {run.id: run for run in status.runs}, []
    for sweep in () if together else status.sweeps:
        ranks = {run: place for place, run in enumerate(sweep.trials[: sweep.ranked], 1)}
        trials = [replace(by_id[run], trial=_swept(by_id[run], sweep.keys)) for run in sweep.trials]
        parts.append(table(trials, sweep.ranking, ranks, summary(sweep, trials), most))
    in_sweeps = {run for sweep in status.sweeps for run in sweep.trials if not together}
    if others := [run for run in status.runs if run.id not in in_sweeps]:
        ranks = {run.id: run.rank for run in others if run.rank}
        parts.append(table(others, status.ranking if together else None, ranks, (), most))
    for number, part in enumerate(parts):
        yield from [""] * bool(number)
        yield from part


def _swept(run: RunStatus, keys: Sequence[str]) -> Message:
    """It may have started by itself, or in a sweep over other keys."""
    given = (typed(run.settings, "hyperparameters", dict) or {}) | run.trial
    return {key: given[key] for key in keys if key in given}


def summary(sweep: SweepStatus, among: Sequence[RunStatus]) -> list[str]:
    runs = {run.id: run for run in among}
    states = ", ".join(f"{number} {state}" for state, number in sweep.states.items())
    budget = f" of ${sweep.budget_usd:,.2f}" if sweep.budget_usd else ""
    cost = f"; ${sweep.cost_usd or 0:,.2f}{budget}" if budget or round(sweep.cost_usd or 0, 2) else ""
    lines = [f"Sweep {line(sweep.id)}: {count(len(sweep.trials), 'trial')} ({states}){cost}."]
    if sweep.best and sweep.ranking:
        best, so_far = runs[sweep.best], " so far" * bool(sweep.states.keys() & {"waiting", "running"})
        score = _pairs({sweep.ranking.metric: best.metrics[sweep.ranking.metric]}, digits=4)
        lines.append(f"Best{so_far}: {line(best.id)}, with {score} at {_pairs(_swept(best, sweep.keys))}.")
    elif not sweep.ranked and (
        names := metrics.by_interest(name for run in sweep.trials for name in runs[run].metrics)
    ):
        lacking = f"reports {line(sweep.ranking.metric)}" if sweep.ranking else "reports an accuracy or a loss"
        lines.append(line(f"No trial {lacking}. Rank them with --metric and one of: {', '.join(names)}."))
    if sweep.saved_seconds:
        share = sweep.saved_seconds / (sweep.saved_seconds + sweep.seconds)
        usd = f", ${sweep.saved_usd:,.2f}" if round(sweep.saved_usd or 0, 2) else ""
        lines.append(f"Pruning has saved about {share:.0%} of the trials' time: {_roughly(sweep.saved_seconds)}{usd}.")
    return lines


def table(
    runs: Sequence[RunStatus],
    ranking: Ranking | None,
    ranks: Mapping[str, int] | None = None,
    of_sweep: Sequence[str] = (),
    most: int | None = None,
) -> Iterator[str]:
    """Never cut to the terminal's width: an id has to be whole to be copied."""
    ranks, everyone = ranks or {}, runs
    chosen = {run.id for run in sorted(runs, key=lambda run: run.state != "running")[:most]}
    runs = [run for run in runs if run.id in chosen]
    columns = {
        "RANK": [str(ranks.get(run.id, "")) for run in runs],
        "RUN": [line(run.id) for run in runs],
        "STATE": [_state(run) for run in runs],
        "QUEUE": [str(run.queue_position or "") for run in runs],
        "PROGRESS": [progress(run) for run in runs],
        "OWNER": [line(run.owner or "", 60) for run in runs],
        "ATTEMPTS": [str(run.attempts or "-") for run in runs],
        "AGE": [age(run.created) for run in runs],
        "COST": [_cost(run) for run in runs],
        "GPU": [_gpu(run) for run in runs],
        "TRIAL": [_pairs(run.trial) for run in runs],
        "METRICS": [_pairs(_headline(run, ranking), digits=4) for run in runs],
    }
    yield from aligned([[title, *cells] for title, cells in columns.items() if any(cells)])
    if hidden := len(everyone) - len(runs):
        yield f"... and {hidden} more"
    remarks = list(of_sweep)
    if ranking and ranks:
        order = "lowest" if ranking.ascending else "highest"
        last = " Runs that have succeeded come first." * any(r.id in ranks and r.state != "succeeded" for r in runs)
        remarks.append(f"Ranked by {line(ranking.metric)}, {order} first.{last}")
    remarks += notes([run for run in runs if run.state != "pruned" and not (of_sweep and run.queue_position)])
    if remarks:
        yield from ("", *remarks)


def notes(runs: Sequence[RunStatus]) -> Iterator[str]:
    """Why they are as they are, and their warnings. What many have in common is said once."""
    concerned = defaultdict(list)
    for run in runs:
        for note in (*run.explanation(), *(f"warning: {sentence(text)}" for text in run.warnings)):
            concerned[note].append(line(run.id))
    for note, ids in concerned.items():
        yield from (f"{each}: {note}" for each in ([f"{ids[0]} and {len(ids) - 1} more"] if ids[3:] else ids))


def aligned(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in zip(*map(_padded, columns[:-1]), columns[-1], strict=True):
        yield "  ".join(row).rstrip()


def _padded(cells: Sequence[str]) -> list[str]:
    widths = {cell: cell_len(plain(cell)) for cell in set(cells)}
    widest = max(widths.values())
    return [cell + " " * (widest - widths[cell]) for cell in cells]


def details(run: RunStatus) -> Iterator[str]:
    hyperparameters, git = run.settings.get("hyperparameters"), run.git or {}
    rows = [
        ("Run", line(run.id) + (" (deployed)" if run.deployed else "")),
        ("State", _state(run)),
        ("Place in queue", str(run.queue_position or "")),
        ("Progress", progress(run)),
        *(("Why", note) for note in run.explanation()),
        *(("Warning", sentence(text)) for text in run.warnings),
        ("Exact", _exactness(run)),
        ("Owner", line(run.owner or "")),
        ("Attempts", str(run.attempts or "")),
        ("Age", age(run.created)),
        ("GPU", _gpu(run)),
        ("Speed", speed.summary(run.speed) if run.speed else ""),
        ("To go faster", line(speed.advice(run.speed)) if run.speed else ""),
        ("Receipt", _receipt(run.receipt)) if run.receipt else ("Cost so far", _cost(run)),
        ("Commit", line(git.get("commit") or "") + (", with uncommitted changes" if git.get("dirty") else "")),
        *(("Data", line(f"{path}, version {each['version']}")) for path, each in run.data.items()),
        ("Sweep", line(run.sweeps[-1]["id"]) if run.sweeps else ""),
        ("Trial", _pairs(run.trial)),
        ("Hyperparameters", _pairs(hyperparameters) if isinstance(hyperparameters, dict) else ""),
        ("Metrics", _pairs(run.metrics, digits=6)),
    ]
    yield from (f"{label + ':':<17}{value}" for label, value in rows if value)
    yield from last_output(run)


def serving(found: Serving) -> Iterator[str]:
    use = "" if found.cpu_percent is None else f", at {found.cpu_percent}% of their CPU request"
    replicas = f"{found.ready} of {found.replicas} replicas ready{use}"
    yield f"Serving {line(found.run)}: {replicas}. It scales from {found.min_replicas} to {found.max_replicas}."
    yield from (f"  Replicas of {line(run)} still answer." for run in found.earlier_runs)
    yield from (f"  Waiting: {sentence(note)}" for note in found.notes)


def last_output(run: RunStatus) -> Iterator[str]:
    if run.last_output:
        yield "Last output:"
        yield from (f"  {text}" for text in plain(run.last_output).splitlines()[-_OUTPUT_LINES:])
