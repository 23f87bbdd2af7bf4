"""Each metric's values over a run, in bounded memory."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from . import metrics

FIRST_RUNG, ETA = 2, 3  # successive halving compares a trial's 2nd, 6th, 18th... report
RUNGS = tuple(FIRST_RUNG * ETA**power for power in range(20))
_POINTS = 128  # a curve keeps up to twice as many
_NAMES = 1000
_READ_BYTES = 2 * 2**20


class Point(NamedTuple):
    number: int  # 1 is the metric's first report
    epoch: float | None
    step: float | None
    value: float


class Curve:
    def __init__(self) -> None:
        self.points: list[Point] = []
        self._stride = 1

    def __len__(self) -> int:
        return self.points[-1].number if self.points else 0

    def add(self, epoch: float | None, step: float | None, value: float) -> None:
        """A report that is not past the last one comes from a restart, and replaces what is trained again."""
        points = self.points
        while points and (epoch, step) != (None, None) and not _is_past(epoch, step, points[-1]):
            points.pop()
        number = len(self) + 1
        if number > 2 * _POINTS * self._stride:
            self._stride *= 2
        if len(points) > 3 * _POINTS:
            points[:] = [each for each in points if (each.number - 1) % self._stride == 0 or each.number in RUNGS]
        points.append(Point(number, epoch, step, value))

    def at_rungs(self) -> list[float]:
        return [each.value for each in self.points if each.number in RUNGS]

    @property
    def axis(self) -> str:
        """The field of `Point` that tells its points apart."""
        for name in ("epoch", "step"):
            places = [getattr(each, name) for each in self.points]
            if None not in places and all(first < second for first, second in zip(places, places[1:])):
                return name
        return "number"

    def as_json(self) -> dict[str, Any]:
        axis, finite = self.axis, [each for each in self.points if metrics.is_finite(each.value)]
        return {"axis": axis, "points": [[getattr(each, axis), each.value] for each in finite]}


def _is_past(epoch: float | None, step: float | None, last: Point) -> bool:
    """A script may count its steps within each epoch, or its epochs within each phase."""
    pairs = [(new, old) for new, old in ((epoch, last.epoch), (step, last.step)) if None not in (new, old)]
    return not pairs or any(new > old for new, old in pairs)  # type: ignore[operator]


def add_rows(curves: dict[str, Curve], rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        if isinstance(row, dict) and not row.get("saved"):  # Keras's last line repeats the epoch that was saved
            epoch, step = (row[name] if metrics.is_finite(row.get(name)) else None for name in ("epoch", "step"))
            for name, value in row.items():
                if (number := metrics.number(value)) is not None and (name in curves or len(curves) < _NAMES):
                    curves.setdefault(name, Curve()).add(epoch, step, number)


class Lines:
    """Follows a metrics.jsonl, which its script may also empty or replace."""

    def __init__(self, path: Path, *, last_bytes: int | None = None) -> None:
        self.curves: dict[str, Curve] = {}
        self._path, self._last_bytes = path, last_bytes
        self._inode, self._offset, self._tail = 0, 0, b""

    def read(self) -> bool:
        """Takes in some of the new lines. False if there are none."""
        with suppress(OSError):
            if not stat.S_ISREG((info := os.stat(self._path)).st_mode):
                return False
            if (info.st_ino, info.st_size) == (self._inode, self._offset):
                return False
            with open(self._path, "rb") as file:
                file.seek(self._offset - len(self._tail))
                if info.st_ino != self._inode or file.read(len(self._tail)) != self._tail:
                    self.curves, self._inode, self._tail = {}, info.st_ino, b""
                    self._offset = file.seek(max(info.st_size - (self._last_bytes or info.st_size), 0))
                block = file.read(_READ_BYTES)
            whole = block[: block.rfind(b"\n") + 1] or block * (len(block) == _READ_BYTES)
            if whole:
                self._offset, self._tail = self._offset + len(whole), whole[-64:]
                add_rows(self.curves, metrics.parsed(whole.splitlines()))
            return bool(whole)
        return False
