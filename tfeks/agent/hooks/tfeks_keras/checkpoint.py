"""Where one call of `fit` has got to. Worker 0 writes it, and hands it to the others after a restart.

`fit-N/state.pickle` holds two pickles: a short head that says which fit it is of, and then the state. In format 1 it
held only the state, and N was the fit's place among the script's calls.
"""

from __future__ import annotations

import functools
import os
import pickle
import shutil
import time
from pathlib import Path
from typing import Any

from . import files, identity, task, vocabularies
from .peers import control

_FORMAT = 2
_FILE = "state.pickle"
_COST = 0.005  # the fraction of the time that checkpoints may take; short epochs go without
_LONGEST_GAP = 300  # seconds after which one is written, whatever it costs
_SHORTEST_GAP = 60  # seconds, for one in the middle of an epoch
Head = dict[str, Any]
_numbers: list[int] = []  # of this process's fits


@functools.cache
def _unclaimed() -> dict[int, Head]:
    """By number, the checkpoints that this process found at its start and that no fit has taken."""
    heads = {}
    for path in task.CHECKPOINTS.glob(f"fit-*/{_FILE}"):
        number = int(path.parent.name.partition("-")[2])
        with path.open("rb") as file:
            head = pickle.load(file)
        if head.get("format", 1) > _FORMAT:
            task.fail(f"{path} was written by a later tfeks. Upgrade tfeks.")
        heads[number] = head if "format" in head else {"run": Path(head["run"]).name, "call": number, "identity": {}}
    return dict(sorted(heads.items()))


def _is_inherited(head: Head) -> bool:
    return bool(head["run"] != task.RUN_DIR.name)


def _goes_by_place(head: Head) -> bool:
    """Another run's is meant to be continued with changes. One of format 1 cannot say what its fit was."""
    return _is_inherited(head) or not head["identity"]


def _choose(call: int, fit: identity.Identity) -> tuple[int, Head | None, set[str]]:
    """The number for this fit, its checkpoint's head, and the parts in which that is known to be of the same fit."""
    heads, made = _unclaimed(), vocabularies.made()
    same = {number: identity.same_parts(head["identity"], fit) for number, head in heads.items()}
    for number, head in heads.items():
        same[number] -= set() if made.keys() >= head.get("vocabularies", {}).keys() else {"model"}
    exact = [n for n, head in heads.items() if same[n] >= fit.keys() - {"epochs" if _is_inherited(head) else ""}]
    in_place = [n for n, head in reversed(heads.items()) if head["call"] == call]
    for number in [*exact, *(n for n in in_place if _goes_by_place(heads[n]))][:1]:
        return number, heads.pop(number), same[number]
    for number in in_place[:1]:
        parts = " and ".join(part for part in fit if part not in same[number])
        task.note(f"this fit starts from the beginning: checkpoint {number} is of one that differs in its {parts}")
    return max([0, *_numbers, *(n for n, head in heads.items() if not _goes_by_place(head))]) + 1, None, set()


def _with_later_parts(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 was written only between epochs, and had none of these."""
    return {"batch": 0, "validations": 0, "edges": {}, "others": [], "rates": [], "callback weights": {}, **state}


def _for_this_worker(path: str, state: dict[str, Any]) -> str:
    """The path was worker 0's, perhaps in another run."""
    for theirs, ours in ((state["run"], task.RUN_DIR), (state.get("work"), task.WORK_DIR)):
        if theirs and Path(path).is_relative_to(theirs):
            return str(ours / Path(path).relative_to(theirs))
    return path


class Checkpoint:
    def __init__(self, call: int, fit: identity.Identity) -> None:
        """`call` counts the script's calls of fit in this process. Only worker 0 needs `fit`."""
        self._head = {"format": _FORMAT, "run": task.RUN_DIR.name, "call": call, "identity": fit}
        self._head["vocabularies"] = vocabularies.made()
        chosen = control.from_lead("the start of fit", task.IS_LEAD and _choose(call, fit))
        self.number: int = chosen[0]
        _numbers.append(self.number)
        self.found: Head | None = chosen[1]
        self.same: set[str] = chosen[2]
        self.is_inherited = bool(self.found and _is_inherited(self.found))
        self._folder = task.CHECKPOINTS / f"fit-{self.number}"
        self._kept: dict[str, str] = {}  # the script's files, and the names of our copies
        self._saved = self._due = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        if self.found is None:
            return None
        state: dict[str, Any] = control.from_lead("the start of fit", task.IS_LEAD and self._read())
        self._kept = {_for_this_worker(path, state): name for path, name in state["files"].items()}
        return state

    def _read(self) -> Any:
        with (self._folder / _FILE).open("rb") as file:
            first = pickle.load(file)
            return _with_later_parts(pickle.load(file) if "format" in first else first)

    def drop_later(self) -> None:
        """Those that go by their place followed from what this fit was before."""
        for number in [number for number, head in _unclaimed().items() if _goes_by_place(head)]:
            del _unclaimed()[number]
            shutil.rmtree(task.CHECKPOINTS / f"fit-{number}")

    def restore_files(self) -> None:
        """An attempt's clean folder lacks what callbacks saved there, such as the best model so far."""
        for path, name in self._kept.items():
            if task.IS_LEAD or not files.is_shared(path):
                with (self._folder / name).open("rb") as source, task.replacing(Path(path)) as target:
                    shutil.copyfileobj(source, target)

    def is_due(self, *, in_epoch: bool) -> bool:
        return time.monotonic() >= max(self._due, self._saved + _SHORTEST_GAP * in_epoch)

    def save(self, state: dict[str, Any], changed: list[str], began: float) -> None:
        for path in filter(os.path.isfile, dict.fromkeys(changed)):
            self._kept[path] = name = f"{os.urandom(4).hex()}-{os.path.basename(path)}"
            with open(path, "rb") as source, task.replacing(self._folder / name) as target:
                shutil.copyfileobj(source, target)
        self._kept = {path: name for path, name in self._kept.items() if os.path.exists(path)}
        with task.replacing(self._folder / _FILE) as file:
            places = {"files": self._kept, "run": str(task.RUN_DIR), "work": str(task.WORK_DIR)}
            for part in (self._head, {**state, **places}):
                pickle.dump(part, file, pickle.HIGHEST_PROTOCOL)
        for name in set(os.listdir(self._folder)) - {_FILE, *self._kept.values()}:
            (self._folder / name).unlink()
        self._saved = time.monotonic()
        self._due = self._saved + min((self._saved - began) / _COST, _LONGEST_GAP)
