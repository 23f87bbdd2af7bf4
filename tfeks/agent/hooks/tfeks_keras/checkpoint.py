"""Where one call of `fit` has got to. Worker 0 writes it, and hands it to the others after a restart."""

from __future__ import annotations

import os
import pickle
import shutil
import time
from pathlib import Path
from typing import Any

from . import files, task
from .cluster import control

_COST = 0.005  # the fraction of the time that checkpoints may take; short epochs go without
_LONGEST_GAP = 300  # seconds after which the next epoch's end gets one, whatever it costs


def _for_this_worker(path: str, state: dict[str, Any]) -> str:
    """The path was worker 0's, perhaps in another run."""
    for theirs, ours in ((state["run"], task.RUN_DIR), (state.get("work"), task.WORK_DIR)):
        if theirs and Path(path).is_relative_to(theirs):
            return str(ours / Path(path).relative_to(theirs))
    return path


class Checkpoint:
    def __init__(self, fit: int) -> None:
        self._fit = fit
        self._folder = task.CHECKPOINTS / f"fit-{fit}"
        self._kept: dict[str, str] = {}  # the script's files, and the names of our copies
        self._due = 0.0

    def load(self) -> dict[str, Any] | None:
        path = self._folder / "state.pickle"
        stored = control.from_lead("the start of fit", path.read_bytes() if task.IS_LEAD and path.exists() else None)
        if stored is None:
            return None
        state: dict[str, Any] = pickle.loads(stored)
        self._kept = {_for_this_worker(path, state): name for path, name in state["files"].items()}
        return state

    def drop_later(self) -> None:
        """They followed from this fit's earlier result."""
        for folder in task.CHECKPOINTS.glob("fit-*"):
            if int(folder.name.partition("-")[2]) > self._fit:
                shutil.rmtree(folder)

    def restore_files(self) -> None:
        """An attempt's clean folder lacks what callbacks saved there, such as the best model so far."""
        for path, name in self._kept.items():
            if task.IS_LEAD or not files.is_shared(path):
                with (self._folder / name).open("rb") as source, task.replacing(Path(path)) as target:
                    shutil.copyfileobj(source, target)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, state: dict[str, Any], changed: list[str]) -> None:
        began = time.monotonic()
        for path in filter(os.path.isfile, dict.fromkeys(changed)):
            self._kept[path] = name = f"{os.urandom(4).hex()}-{os.path.basename(path)}"
            with open(path, "rb") as source, task.replacing(self._folder / name) as target:
                shutil.copyfileobj(source, target)
        self._kept = {path: name for path, name in self._kept.items() if os.path.exists(path)}
        with task.replacing(self._folder / "state.pickle") as file:
            places = {"files": self._kept, "run": str(task.RUN_DIR), "work": str(task.WORK_DIR)}
            pickle.dump({**state, **places}, file, pickle.HIGHEST_PROTOCOL)
        for name in set(os.listdir(self._folder)) - {"state.pickle", *self._kept.values()}:
            (self._folder / name).unlink()
        now = time.monotonic()
        self._due = now + min((now - began) / _COST, _LONGEST_GAP)
