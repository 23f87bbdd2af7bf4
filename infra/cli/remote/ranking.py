"""Orders runs by a metric."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..common import UsageError
from .states import RunStatus
from .text import line

_USUAL = ("val_accuracy", "accuracy", "val_loss", "loss")
_LOWER_IS_BETTER = re.compile(r"loss|error|perplexity|(?<![a-z])(r?mse|mae|mape|wer|err)(?![a-z])", re.IGNORECASE)


class Ranking(NamedTuple):
    metric: str
    ascending: bool


def _score(run: RunStatus, metric: str) -> float | None:
    value = run.metrics.get(metric)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def rank(runs: Sequence[RunStatus], metric: str | None, ascending: bool | None) -> Ranking | None:
    """Sets `rank`: on all runs if a metric is named, else on the trials of the sweep at hand."""
    if metric is None:
        runs = [run for run in [run for run in runs if run.deployed] or runs if run.trial]
        metric = next((name for name in _USUAL if any(name in run.metrics for run in runs)), None)
    names = sorted({name for run in runs for name in run.metrics})
    if metric is None or not names:
        return None
    if metric not in names:
        raise UsageError(line(f"--metric: no run has the metric {metric}. Use one of: {', '.join(names)}."))
    if ascending is None:
        ascending = bool(_LOWER_IS_BETTER.search(metric))
    scored = [(score, run) for run in runs if (score := _score(run, metric)) is not None]
    for place, (_, run) in enumerate(sorted(scored, key=lambda pair: pair[0], reverse=not ascending), 1):
        run.rank = place
    return Ranking(metric, ascending)
