"""Moves an upload that has arrived whole into its place.

NFS cannot swap two folders. So the upload, with its new index and catalog, is first renamed to `ready`, and counts as
done from then on: if the moving is cut short, whoever next uses the data completes it.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..storage import at_once, locked
from .versions import FOLDER

READY = f"{FOLDER}/ready"


@contextmanager
def turn(data: Path) -> Iterator[None]:
    """No upload lands meanwhile, and none is half in place."""
    with locked(data / FOLDER / "lock"):
        complete(data)
        yield


def settle(data: Path) -> None:
    if (data / READY).exists():
        with turn(data):
            pass


def complete(data: Path) -> None:
    """The caller has the turn. The catalog goes last."""
    if (ready := data / READY).exists():
        pairs = moves(ready, data)
        for last in (False, True):
            chosen = [pair for pair in pairs if pair[1].is_relative_to(data / FOLDER) == last]
            list(at_once(lambda pair: os.replace(*pair), chosen))
        shutil.rmtree(ready)


def moves(source: Path, target: Path) -> list[tuple[Path, Path]]:
    """The renames that lay one folder over another. Raises if one of them could not be done."""
    pairs = []
    with os.scandir(target) as entries:
        there = {entry.name: entry for entry in entries}
    for entry in list(os.scandir(source)):
        old, path = there.get(entry.name), target / entry.name
        if old and entry.is_dir() and old.is_symlink():
            raise OSError(0, "it is a link, which could lead outside the volume. Use its real path", str(path))
        if old and entry.is_dir() != old.is_dir(follow_symlinks=False):
            kinds = "a file, so a folder" if entry.is_dir() else "a folder, so a file"
            raise OSError(0, f"it is {kinds} cannot take its name. `tfeks rm --path` deletes it", str(path))
        pairs += moves(Path(entry), path) if old and entry.is_dir() else [(Path(entry), path)]
    if any(path.parent == target for _, path in pairs) and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    return pairs
