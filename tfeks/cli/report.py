"""Runs as text for people."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from functools import cache

import typer
from rich.cells import cell_len

from ..agent.volume.wire import Message
from ..backends import speed
from ..backends.base import Serving
from ..backends.status import Ranking, RunStatus
from ..config.values import format_duration
from ..text import line, plain, sentence

_COLORS = {"succeeded": "green", "failed": "red", "running": "cyan", "waiting": "yellow", "stopped": "yellow"}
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
    return typer.style(run.state, fg=_COLORS.get(run.state))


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


def warnings(run: RunStatus) -> list[str]:
    return [f"{line(run.id)}: warning: {sentence(text)}" for text in run.warnings]


def _headline(run: RunStatus, ranking: Ranking | None) -> Message:
    first = (*([ranking.metric] if ranking else []), "step", "epoch", "accuracy", "loss")
    names = dict.fromkeys(name for name in (*first, *run.metrics) if name in run.metrics)
    return {name: run.metrics[name] for name in list(names)[:_METRICS_IN_A_ROW]}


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
    return f"{total}{nodes}{usd}; {start} went on start-up and {restarts} on restarts"


def table(runs: Sequence[RunStatus], ranking: Ranking | None) -> Iterator[str]:
    """Never cut to the terminal's width: an id has to be whole to be copied."""
    columns = {
        "RANK": [str(run.rank or "") for run in runs],
        "RUN": [line(run.id) for run in runs],
        "STATE": [_state(run) for run in runs],
        "QUEUE": [str(run.queue_position or "") for run in runs],
        "OWNER": [line(run.owner or "", 60) for run in runs],
        "ATTEMPTS": [str(run.attempts or "-") for run in runs],
        "AGE": [age(run.created) for run in runs],
        "COST": [_cost(run) for run in runs],
        "GPU": [_gpu(run) for run in runs],
        "TRIAL": [_pairs(run.trial) for run in runs],
        "METRICS": [_pairs(_headline(run, ranking), digits=4) for run in runs],
    }
    yield from aligned([[title, *cells] for title, cells in columns.items() if any(cells)])
    remarks = [f"{line(run.id)}: {note}" for run in runs for note in run.explanation()]
    remarks += [text for run in runs for text in warnings(run)]
    if ranking:
        order = "lowest" if ranking.ascending else "highest"
        last = " Runs that have succeeded come first." * any(run.rank and run.state != "succeeded" for run in runs)
        remarks.insert(0, f"Ranked by {line(ranking.metric)}, {order} first.{last}")
    if remarks:
        yield from ("", *remarks)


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
