"""Asynchronous successive halving, as in Optuna's SuccessiveHalvingPruner. These functions use no clock or file.

At each rung a trial notes its value. It goes on if that is among the best third of those noted there so far.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..record import Sweep
from ..volume import metrics
from ..volume.curves import ETA, RUNGS, Curve
from ..volume.sweeps import Entry

_SHORTEST_SHARE = 100  # as Optuna's min_resource="auto": no trial is judged on less than a hundredth of the longest


def metric_of(sweep: Sweep, curves: Mapping[str, Curve], entries: Mapping[str, Entry]) -> str | None:
    """A figure that comes only once, such as the last test's, cannot stop anything."""
    names = [name for name, curve in curves.items() if len(curve) > 1]
    return sweep.metric or metrics.preferred([*names, *(each.metric for each in entries.values() if each.metric)])


def judge(sweep: Sweep, run: str, curves: Mapping[str, Curve], entries: dict[str, Entry]) -> str:
    """Brings the run's entry up to date. Returns why the run is to be pruned, if it is."""
    own, metric = entries.setdefault(run, Entry()), metric_of(sweep, curves, entries)
    if own.metric != metric:
        own.metric, own.rungs, own.behind = metric, [], ""
    if metric is None:
        return ""
    curve, lower = curves.get(metric) or Curve(), metrics.lower_is_better(metric, sweep.mode)
    own.reports = len(curve)
    rivals = [each for each in entries.values() if each.metric == metric]
    longest = max(each.reports for each in rivals)
    # A training loss at each step is mostly noise, and a validation may be yet to come.
    is_settled = sweep.metric or metrics.is_held_out(metric) or curve.axis == "epoch"
    is_settled = is_settled or any(each.finished for each in rivals)
    for rung, value in enumerate(curve.at_rungs()):
        if rung == len(own.rungs) and not own.behind:
            own.rungs.append(value)
            if is_settled and RUNGS[rung] >= longest // _SHORTEST_SHARE:
                values = [each.rungs[rung] for each in rivals if each.rungs[rung:]]
                if how := _lost(value, values, lower):
                    own.behind = f"its {metric} of {value:.4g} at report {RUNGS[rung]} {how}"
    # Until some trial has gone past this rung, it may be the end of the training, and the model about to be saved.
    return own.behind if own.behind and longest > RUNGS[len(own.rungs) - 1] else ""


def _lost(value: float, values: list[float], lower: bool) -> str:
    if math.isnan(value):
        return "is not a number"
    ranked = sorted((each for each in values if not math.isnan(each)), reverse=not lower)
    places = max(len(ranked) // ETA, 1)
    if value <= ranked[places - 1] if lower else value >= ranked[places - 1]:
        return ""
    return f"was not {f'among the best {places}' if places > 1 else 'the best'} of the {len(ranked)} trials so far"


def finish(sweep: Sweep, run: str, curves: Mapping[str, Curve], entries: dict[str, Entry]) -> str:
    """Once it has trained to its end. Returns why nothing could have pruned it, if that is so."""
    judge(sweep, run, curves, entries)
    own, names = entries[run], metrics.by_interest(curves)
    own.finished, metric = True, sweep.metric or metrics.preferred(names)
    if not sweep.early_stop or own.reports > 1:
        return ""
    if metric in names:
        return f"search.earlyStop compares trials as they go on, but this one reported {metric} only once"
    cause = f"search.earlyStop needs {metric or 'an accuracy or a loss'}, and {run} ended without reporting that"
    write = f"Write it to $TFEKS_RUN_DIR/{metrics.FILE} or for TensorBoard in each epoch, or remove earlyStop"
    choose = f"Set search.metric to one of: {', '.join(names)[:600]}"
    own.lacks = f"{cause}. {choose if names else write}"
    return own.lacks


def refusal(sweep: Sweep, entries: Mapping[str, Entry]) -> str:
    """Why the other trials would all train to their end, and could not even be ranked."""
    same = [each for each in entries.values() if each.rule == sweep.rule]
    return "" if any(each.reports for each in same) else next((each.lacks for each in same if each.lacks), "")
