"""The keys of a sweep, and the trials that they stand for."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field, PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from . import fields as f
from . import limits, values
from .fields import between, key, one_of
from .problems import show, unknown_key
from .scope import Scope, ScopedSection

_CHOOSES_TRIALS = Scope(id=False, retry=False, pods=False)
_JUDGES_TRIALS = Scope(id=False, retry=False, pods=True)  # a retry gets these from run.json's `sweeps`
_MOST_DRAWS = 100 * limits.TRIALS  # a small space has given all its points long before


class Range(NamedTuple):
    min: float
    max: float
    log: bool = False
    integer: bool = False

    def at(self, share: float) -> float:
        """The value `share` of the way up. It is rounded, so that every machine's `pow` gives the same run id."""
        low, high = self.min, self.max + self.integer
        value = low ** (1 - share) * high**share if self.log else low + (high - low) * share
        if self.integer:
            return int(min(max(math.floor(value), self.min), self.max))
        scale = min(value, high - low) if self.log else high - low
        return float(min(max(round(value, 2 - math.floor(math.log10(scale))), low), high))


def _range(given: Mapping[str, Any]) -> Range:
    for name in sorted(given.keys() - set(Range._fields)):
        raise ValueError(f"is no range: {show(name)} {unknown_key(name, list(Range._fields))}")
    low, high = (values.canonical(given.get(name)) for name in ("min", "max"))
    if not all(type(each) in (int, float) and abs(each) <= 1e15 for each in (low, high)):
        raise ValueError("needs a number for both min and max, as in {min: 0.001, max: 0.1, log: true}.")
    try:
        found = Range(low, high, *(values.boolean(given.get(name) or False) for name in ("log", "integer")))
    except ValueError as error:
        raise ValueError(f"has a log or integer that {error}") from None
    if low >= high:
        raise ValueError("has a min that is not below its max. For one value, use `hyperparameters`.")
    if found.log and low <= 0:
        raise ValueError("cannot have a log scale, as min is not above 0.")
    if found.integer and (low % 1 or high % 1):
        raise ValueError("is a range of integers, so min and max must be whole numbers.")
    return found


def _list_or_range(value: object, as_list: ValidatorFunctionWrapHandler) -> Any:
    return _range(value) if isinstance(value, dict) else as_list(value)


# Or a `Range`. As a union of types, each mistake would be reported twice.
Choices = Annotated[
    tuple[f.Hyperparameter, ...], Field(min_length=1), WrapValidator(_list_or_range), PlainSerializer(values.unmarked)
]


class Search(ScopedSection):
    samples: Annotated[Annotated[int, between(1, limits.TRIALS)] | None, _CHOOSES_TRIALS] = key(
        None, "Draw this many trials. A larger number keeps the earlier ones. Unset: every combination."
    )
    seed: Annotated[int, between(0, 2**31 - 1), _CHOOSES_TRIALS] = key(0, "Another seed draws other trials.")
    metric: Annotated[f.Text | None, _JUDGES_TRIALS] = key(
        None, "What ranks and prunes the trials. Unset: [an accuracy or a loss](../guides/sweeps.md#the-metric)."
    )
    mode: Annotated[Annotated[str, one_of("min", "max")] | None, _JUDGES_TRIALS] = key(
        None, "`min` or `max`: which is better. Unset: `min` if the metric's name suggests a loss or an error."
    )
    early_stop: Annotated[f.Flag, _JUDGES_TRIALS] = key(
        False, "[Prune](../guides/sweeps.md#stop-bad-trials-early) the trials that fall behind."
    )


def points(sweep: Mapping[str, tuple[Any, ...]], search: Search) -> Iterator[dict[str, Any]]:
    """The swept values of each trial. Run ids hash them, so what is drawn must never change."""
    names = sorted(sweep)
    if not (search.samples and sweep):
        # A range without samples is refused. Until then its ends stand for it.
        grid = itertools.product(*(sweep[name][: 2 if isinstance(sweep[name], Range) else None] for name in names))
        yield from (dict(zip(names, point, strict=True)) for point in grid)
        return
    seen = set()
    for number in range(_MOST_DRAWS):
        point = {name: _draw(sweep[name], f"{search.seed}/{number}/{name}") for name in names}
        if repr(point) not in seen:
            seen.add(repr(point))
            yield point
        if len(seen) in (search.samples, _size(sweep)):
            return


def _draw(choices: tuple[Any, ...], seed: str) -> Any:
    """Each key draws for itself, so it keeps its values when another key is added."""
    share = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:6], "big") / 2**48
    return choices.at(share) if isinstance(choices, Range) else choices[int(share * len(choices))]


def _size(sweep: Mapping[str, tuple[Any, ...]]) -> float:
    sizes = (
        (each.max - each.min + 1 if each.integer else math.inf) if isinstance(each, Range) else len(each)
        for each in sweep.values()
    )
    return math.prod(sizes)
