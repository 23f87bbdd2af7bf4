"""Before a step first runs: is it the same when its rows are divided as in one process?

Both run eagerly on a few rows, with randomness frozen and no gradient applied, and every variable is put back.
Worker 0 judges. The others run the first whole step too, since much of its time goes on setting up each operation.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import refusals, task
from ..peers import control
from . import findings, tolerance
from .devices import replicas
from .layers import named
from .measuring import Bench, Measured

if TYPE_CHECKING:
    from .step import Step

_FEWEST_ROWS, _MOST_ROWS = 3, 7  # odd, so that shares differ
_TRIES = 3  # rounding can tip an argmax or a ReLU by chance, but a fault shows with any weights


def check(step: Step, batch: Any, rows: int, graph: Any, run: Callable[[], Any]) -> None:
    """`graph` is the traced step, if it is traced, and `run` is the real step on this batch."""
    few = max(_FEWEST_ROWS, min(rows // replicas().count | 1, _MOST_ROWS))  # what one GPU can hold
    with Bench(step, batch, rows, graph) as bench:
        whole, obstacle = _first_that_runs(bench, few if few < rows else None)
        bench.rows, bench.widened, obstacle = control.from_lead("the check", (bench.rows, bench.widened, obstacle))
        culprit = "" if obstacle else _culprit(bench, step, whole)
    if obstacle:
        step.divided(run, rows)  # an error here is the script's own
        refusals.refuse(f"{step.kind}_step cannot be checked, because run eagerly it fails with: {obstacle}")
    if culprit:
        refusals.refuse(f"{culprit} gives another result when the batch is divided among {replicas().count} GPUs")
    if task.IS_LEAD and step.kind == "train":
        task.CHECKED.parent.mkdir(parents=True, exist_ok=True)
        task.CHECKED.touch()


def _first_that_runs(bench: Bench, few: int | None) -> tuple[Measured | None, str]:
    """A step may have the batch size written into it, or a 16-bit type."""
    for way in dict.fromkeys(itertools.product([few, None], [bool(bench.mixed), False])):
        bench.rows, bench.widened = way
        try:
            return bench.whole(), ""
        except Exception as error:
            obstacle = refusals.summary(error)
    return None, obstacle


def _culprit(bench: Bench, step: Step, whole: Any) -> str:
    faults: list[str] | None = None
    for variant in range(_TRIES):
        bench.variant = variant
        whole = bench.whole() if task.IS_LEAD and variant else whole
        divided = _divided(bench, step)
        if not variant:
            found = control.from_lead("the check", task.IS_LEAD and _findings(whole, divided))
            if findings.write(dict(zip([*divided.probe.figures, *divided.probe.slices], found))):
                divided = _divided(bench, step)
        if task.IS_LEAD:
            faults = [name for name in _differing(bench, whole, divided) if faults is None or name in faults]
        if not (faults := control.from_lead("the check", faults)):
            return ""
    return str(control.from_lead("the check", task.IS_LEAD and _cause(step, whole, divided, faults or [])))


def _differing(bench: Bench, whole: Measured, divided: Measured) -> list[str]:
    shaken: list[Any] = []
    while (found := tolerance.differing(whole.values, divided.values, whole.precision, shaken)) and len(shaken) < 2:
        shaken.append(bench.whole(tolerance.shake(whole.precision) * (-1 if shaken else 1)).values)
    return found


def _divided(bench: Bench, step: Step) -> Measured:
    try:
        return bench.divided()
    except Exception as error:
        refusals.refuse_division(step.kind, error)


def _findings(whole: Measured, divided: Measured) -> list[bool]:
    """Which figures are sums over rows, and which lookups are the same for all rows. Keys differ by worker."""
    found = []
    for key, figure in divided.probe.figures.items():
        value = whole.probe.figures.get(key, figure).used
        found.append(abs(figure.total - value) < abs(figure.mean - value))
    for key, counts in divided.probe.slices.items():
        found.append(whole.probe.slices.get(key) == [max(counts)] and sum(counts) > max(counts))
    return found


def _cause(step: Step, whole: Measured, divided: Measured, faults: list[str]) -> str:
    """The earliest place in the step that differs."""
    for (layer, theirs), (_, ours) in zip(whole.probe.outputs, divided.probe.outputs):
        if tolerance.first_rows_differ(theirs, ours, whole.precision):
            return named(layer)
    return f"{faults[0]} in {type(step.model).__name__}.{step.kind}_step"
