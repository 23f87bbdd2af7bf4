"""How far a run has got, where its script's settings or metrics tell where it ends."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..volume import metrics
from ..volume.curves import Curve

_TOTAL = re.compile(r"(?:.*\.)?(?:(?:n|num|max|total|train|training)[-_]?)*(epoch|step)s", re.IGNORECASE)
_FLAG = re.compile(r"(?:^|\s)[-+]*([\w.-]+)[= ](\d+)(?=\s|$)")
_COUNTERS = {"epoch": ("epoch", "train/epoch"), "step": ("step", "global_step")}


class Position(NamedTuple):
    done: float
    total: float
    unit: str  # epoch or step


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {**dict(_FLAG.findall(" ".join(settings["commands"]["worker"]))), **settings["hyperparameters"]}


def epochs(settings: Mapping[str, Any]) -> int | None:
    """How many the settings ask for."""
    for name, value in _given(settings).items():
        if (match := _TOTAL.fullmatch(name)) and match[1].lower() == "epoch" and str(value).isdecimal():
            return int(value)
    return None


def position(settings: Mapping[str, Any], curves: Mapping[str, Curve]) -> Position | None:
    """A script that has two limits ends at the nearer one."""
    given = _given(settings)
    given |= {name: curve.points[-1].value for name, curve in curves.items() if _TOTAL.fullmatch(name) and curve}
    found = []
    for name, value in given.items():
        if (match := _TOTAL.fullmatch(name)) and not isinstance(value, bool):
            unit = match[1].lower()
            counter = next((curves[each] for each in _COUNTERS[unit] if curves.get(each)), None)
            with suppress(TypeError, ValueError):
                if counter and 0 <= (done := _done(counter, unit)) <= float(value) and metrics.is_finite(float(value)):
                    found.append(Position(done, float(value), unit))
    return max((each for each in found if each.total), key=lambda each: each.done / each.total, default=None)


def _done(counter: Curve, unit: str) -> float:
    """Whole epochs may be counted from 0."""
    first, last = counter.points[0].value, counter.points[-1].value
    return last + (unit == "epoch" and first == 0 and all(each.value % 1 == 0 for each in counter.points))


class Pace:
    """From the first change that it sees, so start-up, compiling and a resumed run's head start do not count."""

    def __init__(self) -> None:
        self._last: Position | None = None
        self._first: tuple[float, float] | None = None  # the time, and what was done by then
        self._ends: float | None = None

    def ends(self, at: Position, now: float) -> float | None:
        """The time at which the run will end."""
        last, self._last = self._last, at
        if not last or at[1:] != last[1:] or at.done < last.done:
            self._first = self._ends = None
        elif at.done > last.done and self._first:
            self._ends = now + (at.total - at.done) * (now - self._first[0]) / (at.done - self._first[1])
        elif at.done > last.done:
            self._first = now, at.done
        return self._ends
