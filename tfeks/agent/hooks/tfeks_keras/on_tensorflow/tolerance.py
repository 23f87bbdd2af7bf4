"""Telling a fault from rounding. It needs only NumPy.

How far rounding can move a result depends on the model: in a deep network with BatchNormalization it changes some
gradients by several percent. So beyond a fixed allowance that is measured, by changing the weights as rounding would.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

_ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "tf32": 2.0**-11}  # the largest relative error of one number
_SINGLE = 1e-5  # for 32 bits it is that of a whole operation, since a GPU's convolutions lose several digits
_ALLOWANCE = 10  # times the precision
_NOISE_MARGIN = 4  # times what the changed weights do
_SMALL_GRADIENT = 0.01  # of the largest. Below it there may be only noise, as for a bias before BatchNormalization


class Gradient(NamedTuple):
    value: Any


class Change(NamedTuple):
    """Of a variable. It is judged by the step that it has taken, which can be small beside its value."""

    before: Any
    after: Any


def precision(kinds: Collection[str]) -> float:
    return max(_ROUNDING.get(kind, _SINGLE) for kind in (*kinds, "float32"))


def shake(precision: float) -> float:
    """Enough to move a weight to a neighbouring number."""
    return 2 * precision


def _array(value: Any) -> Any:
    if isinstance(value, Change):
        return _array(value.after) - _array(value.before)
    return np.asarray(value.value if isinstance(value, Gradient) else value, np.float64)


def _distance(first: Any, second: Any) -> float:
    """A variable that only one side has changed is missing on the other."""
    if first is None or second is None:
        present = second if first is None else first
        return _size(present) if isinstance(present, Change) else 0 if present is None else np.inf
    first, second = _array(first), _array(second)
    return _size(first - second) if first.shape == second.shape else np.inf


def _size(value: Any) -> float:
    return float(np.linalg.norm(_array(value).ravel()))


def differing(whole: dict[str, Any], divided: dict[str, Any], precision: float, shaken: Sequence[Any]) -> list[str]:
    """The names of the values that differ. `shaken` has more results like `whole`, from slightly changed weights."""
    sizes = {name: _size(value) for name, value in (divided | whole).items()}
    gradients = [sizes[name] for name, value in whole.items() if isinstance(value, Gradient)]
    largest = max(filter(np.isfinite, gradients), default=0)
    found = []
    for name, value in (divided | whole).items():
        distance = _distance(whole.get(name), divided.get(name))
        # In 16 bits a scaled loss is meant to overflow at times, and need not do so on both sides.
        overflows = precision > _SINGLE and isinstance(value, Gradient) and not np.isfinite(_size(divided.get(name, 0)))
        if overflows or (name in whole and not np.isfinite(sizes[name])):
            continue
        allowed = _ALLOWANCE * precision * (sizes[name] + _SMALL_GRADIENT * largest * isinstance(value, Gradient))
        if isinstance(value, Change) and np.asarray(value.after).dtype.kind == "f":
            allowed += 2 * np.finfo(value.after.dtype).eps * _size(value.after)
        noise = max(filter(np.isfinite, (_distance(whole.get(name), each.get(name)) for each in shaken)), default=0)
        if not distance <= allowed + _NOISE_MARGIN * noise:
            found.append(name)
    return found


def first_rows_differ(wholes: Sequence[Any], parts: Sequence[Any], precision: float) -> bool:
    """Plainly, beyond any noise."""
    pairs = [(_array(whole)[: len(part)], _array(part)) for whole, part in zip(wholes, parts)]
    return any(_distance(whole, part) > max(_ALLOWANCE * precision, 1e-3) * _size(whole) for whole, part in pairs)
