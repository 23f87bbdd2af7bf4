"""How far the fit has got, and where the time of its latest epoch has gone, for `tfeks status`."""

from __future__ import annotations

import json
import time
from pathlib import Path

from . import task

_FILE, _EPOCHS = task.STATE_DIR / "speed.json", task.STATE_DIR / "epochs.json"  # the launcher reads them
_INTERVAL = 10  # seconds
_undivided: dict[bool, str] = {}  # the cause for the training's input, and for any other
in_fit = False
_noted = 0.0


def note_undivided(cause: str) -> None:
    _undivided[in_fit] = cause
    task.note_once(f"more workers do not speed up this input: {cause}. See Data in docs/guides/keras.md.")


def begin_fit() -> None:
    _undivided.clear()


def note_epochs(done: float, total: int) -> None:
    global _noted
    if task.IS_LEAD and (done % 1 == 0 or time.monotonic() - _noted > _INTERVAL / 2):
        _noted = time.monotonic()
        _write(_EPOCHS, [round(done, 4), total])


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_text(json.dumps(value))
    path.with_suffix(".partial").replace(path)


class Meter:
    """It runs from an epoch's first batch to its last, and so leaves out validation."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._due = self._talked = self.waited = 0.0
        self.rows = 0

    def start(self, talked: float) -> None:
        """`talked` counts the seconds of communication so far."""
        self._began, self._talked, self.waited, self.rows = time.perf_counter(), talked, 0.0, 0

    def stop(self) -> None:
        self._began = None

    @property
    def is_running(self) -> bool:
        return self._began is not None

    @property
    def is_due(self) -> bool:
        return self._began is not None and time.perf_counter() > max(self._due, self._began + _INTERVAL)

    def report(self, talked: float | None) -> None:
        now = time.perf_counter()
        self._due = now + _INTERVAL
        if self._began is None or not self.rows or not task.IS_LEAD:
            return
        seconds = now - self._began
        waiting = self.waited / seconds
        figures = {
            "examples_per_second": self.rows / seconds,
            "input": waiting,
            "communication": None if talked is None else min((talked - self._talked) / seconds, 1 - waiting),
            "undivided": _undivided.get(True, ""),
        }
        _write(_FILE, figures)
