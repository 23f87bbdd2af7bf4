"""Curves in the terminal, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import plotille
import typer
from rich.cells import set_cell_size

from ..agent.volume import metrics
from ..agent.volume.wire import Message
from ..backends.status import RunStatus
from ..text import line
from .report import COLORS

MOST = 12
_WIDTH, _HEIGHT, _LABEL = 24, 5, 8  # in cells, each of 2 x 4 dots
_PANEL = _LABEL + 1 + _WIDTH
_AXES = {"epoch": "epoch", "step": "step", "number": "report"}
_BLANK = "\N{BRAILLE PATTERN BLANK}"


class Chart(NamedTuple):
    title: str
    axis: str
    points: list[tuple[float, float]]
    color: str | None = None


def of_run(curves: Mapping[str, Message], first: str | None, columns: int) -> Iterator[str]:
    """A chart for each metric."""
    names = sorted(metrics.by_interest(curves), key=lambda name: name != first)
    charts = [chart for name in names if (chart := _chart(name, curves[name], "cyan"))][: MOST // 2]
    return _grid([list(_panel(chart, [chart])) for chart in charts], columns)


def of_sweep(trials: Sequence[RunStatus], curves: Mapping[str, Message], metric: str, columns: int) -> Iterator[str]:
    """A chart for each trial, all on one scale."""
    found = (_chart(run.id, curves[run.id].get(metric, {}), COLORS.get(run.state)) for run in trials)
    if charts := [chart for chart in found if chart]:
        yield from ("", f"{line(metric)}, by {charts[0].axis}:")
        yield from _grid([list(_panel(chart, charts)) for chart in charts], columns)


def across(columns: int) -> int:
    return max(columns // _PANEL, 1)


def _chart(title: str, curve: Message, color: str | None) -> Chart | None:
    """A script can write anything to the volume."""
    try:
        points = [(x, y) for x, y in curve["points"] if metrics.is_finite(x) and metrics.is_finite(y)]
        return Chart(title, _AXES[curve["axis"]], points, color) if points[1:] else None
    except (KeyError, TypeError, ValueError):
        return None


def _panel(chart: Chart, scale: Sequence[Chart]) -> Iterator[str]:
    xs, ys = zip(*(point for each in scale for point in each.points), strict=True)
    left, right, low, high = min(xs), max(xs), min(ys), max(ys)
    # In the canvas's own dots, so that no scale is too large or too small for it.
    dots = [
        ((x - left) / (right - left or 1) * (2 * _WIDTH - 1), (y - low) / (high - low or 1) * (4 * _HEIGHT - 1))
        for x, y in chart.points
    ]
    canvas = plotille.Canvas(_WIDTH, _HEIGHT, xmax=2 * _WIDTH, ymax=4 * _HEIGHT)
    for start, end in pairwise(dots):
        canvas.line(*start, *end)
    yield set_cell_size(" " * (_LABEL + 1) + line(chart.title, _WIDTH + 100)[-_WIDTH:], _PANEL)
    labels = [f"{high:.3g}", *[""] * (_HEIGHT - 2), f"{low:.3g}"]
    for label, row in zip(labels, canvas.plot(linesep="\n").split("\n"), strict=True):
        yield f"{label[:_LABEL]:>{_LABEL}}│{typer.style(row.replace(_BLANK, ' '), fg=chart.color)}"
    ends = f"{left:g}", f"{chart.axis} {right:.8g}"
    yield f"{'':{_LABEL}}└{ends[0]}{ends[1]:─>{max(_WIDTH - len(ends[0]), 0)}}"[:_PANEL]


def _grid(panels: list[list[str]], columns: int) -> Iterator[str]:
    for start in range(0, len(panels), across(columns)):
        yield ""
        yield from ("".join(row).rstrip() for row in zip(*panels[start : start + across(columns)], strict=True))
