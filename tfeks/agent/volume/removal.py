"""Deletes a run's folders, and data. No link is followed."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import sweeps
from .wire import TransferError

_DOOMED = ".tfeks-removed-"
_SHARED = ("packages", "uploads", sweeps.FOLDER)  # in .tfeks, beside the runs' own folders


def remove_run(data: Path, run: str) -> None:
    """Only renames them, for `sweep_up` to delete: half of a run must not pass for a result, or be resumed from."""
    if not run or run.startswith(".") or "/" in run or "\0" in run:
        raise TransferError(f"{run} is not a run's id.")
    parents = [data / "runs"] if run in _SHARED else [data / "runs", data / ".tfeks"]  # a local run's lock goes last
    for parent in parents:
        if parent.is_symlink():
            raise TransferError(f"{parent} is a link, and nothing is deleted through one. Delete the run by hand.")
    try:
        for parent in parents:
            with suppress(FileNotFoundError):
                (parent / run).rename(parent / (_DOOMED + uuid.uuid4().hex))
    except OSError as error:
        raise TransferError(f"cannot delete {run}: {error}.") from None


def discard(data: Path, path: Path) -> None:
    """For `sweep_up` to delete."""
    path.rename(data / ".tfeks" / (_DOOMED + uuid.uuid4().hex))


def sweep_up(data: Path) -> Iterator[None]:
    """Yields now and then, because a long silence would look like a lost connection."""
    try:
        for parent in (data / "runs", data / ".tfeks"):
            for path in list(parent.glob(f"{_DOOMED}*")):  # with those of a removal that was interrupted
                yield from _remove(path)
    except OSError as error:
        raise TransferError(f"it is gone, but some of its files still take up space: {error}.") from None


def _remove(path: Path) -> Iterator[None]:
    if path.is_dir() and not path.is_symlink():
        for _, folders, files, descriptor in os.fwalk(path, topdown=False):
            with suppress(PermissionError):
                os.fchmod(descriptor, 0o700)  # a script may have copied a read-only folder
            for number, name in enumerate([*files, *folders]):
                _remove_entry(name, descriptor)
                if number % 200 == 0:
                    yield
    _remove_entry(str(path), None)


def _remove_entry(name: str, folder: int | None) -> None:
    with suppress(FileNotFoundError):  # a teammate's removal may be at work here too
        try:
            os.unlink(name, dir_fd=folder)
        except (IsADirectoryError, PermissionError) as error:  # macOS gives the second for a folder
            try:
                os.rmdir(name, dir_fd=folder)
            except NotADirectoryError:
                raise error from None
