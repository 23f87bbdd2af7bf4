"""Gives the outputs/ of a run that has succeeded their final layout. Only what is there twice is deleted."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..launch import Launch
from ..volume import work
from ..volume.work import WorkFolder


def settle(spec: Launch) -> None:
    outputs, attempts = spec.run_dir / work.OUTPUTS, spec.run_dir / work.ATTEMPTS
    numbers = [int(name) for name in (os.listdir(attempts) if attempts.is_dir() else ()) if name.isdecimal()]
    for number in sorted(numbers, reverse=True) if spec.strategy.distributes_script else ():
        _merge(attempts / str(number), outputs, add=True, superseded=True)
    work.remove_empty(attempts, spec.run_dir)
    lead, *others = sorted(WorkFolder.all_of(spec.run_dir), key=lambda folder: bool(folder.read_note()["place"]))
    for folder in others:
        place = folder.read_note()["place"]
        for name, _ in _saved_models(folder).items() & _saved_models(lead).items():
            copy, original = (outputs / work.target_of(name, each) for each in (place, ""))
            if original.exists() and copy.exists():
                shutil.rmtree(copy) if copy.is_dir() else copy.unlink()
        _merge(outputs / place, outputs, add=place == "worker-0")  # pod 0's files are at the top


def _saved_models(folder: WorkFolder) -> dict[str, int]:
    """The checksum of the weights in each file that Keras has saved. Two files of one model differ in their date."""
    with suppress(FileNotFoundError, ValueError):
        return dict(map(json.loads, folder.root.with_suffix(".models").read_bytes().splitlines()))
    return {}


def _merge(source: Path, target: Path, *, add: bool, superseded: bool = False) -> None:
    """Drops from `source` what `target` has too, and with `add` moves over what it lacks.

    `superseded`: a file also counts as there if the other begins with it, as a log that went on.
    """
    if not source.is_dir() or source.is_symlink():
        return
    for name in os.listdir(source):
        ours, theirs = source / name, target / name
        if not os.path.lexists(theirs):
            if add and not name.startswith(".partial-"):  # a save that was cut short
                work.move(ours, theirs)
        elif ours.is_symlink() or theirs.is_symlink():
            continue
        elif ours.is_dir() and theirs.is_dir():
            _merge(ours, theirs, add=add, superseded=superseded)
        elif ours.is_file() and theirs.is_file() and _repeats(ours, theirs, superseded):
            ours.unlink()
    with suppress(OSError):
        source.rmdir()


def _repeats(ours: Path, theirs: Path, or_begins: bool) -> bool:
    if ours.stat().st_size != theirs.stat().st_size and not or_begins:
        return False
    with ours.open("rb") as first, theirs.open("rb") as second:
        while block := first.read(1 << 20):
            if block != second.read(len(block)):
                return False
    return True
