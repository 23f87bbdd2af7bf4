"""Turns files into a stream of items, and back. Uploads and fetches are these two functions, with the sides swapped."""

from __future__ import annotations

import hashlib
import os
import stat
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .wire import BLOCK, Item, Message, TransferError

_PARTIAL = ".tfeks-partial-"
_TRIES = 3
_SYNC_BYTES = 64 * 2**20  # pages not yet written count against the pod's memory limit


def read_files(sources: Mapping[str, Path]) -> Iterator[Item]:
    """Each file or folder, under the relative name that is its key."""
    tops, total = {name: path.resolve() for name, path in sources.items()}, 0
    for number, (entry, _) in enumerate(each for name, top in tops.items() for each in _walk(name, top, top)):
        total += entry.get("size", 0)
        if number % 200 == 0:  # a long silence would look like a lost connection
            yield {"total": total}
    yield {"total": total}
    for name, top in tops.items():
        for entry, path in _walk(name, top, top):
            yield from _read_file(entry["file"], path) if "file" in entry else [entry]


def _walk(name: str, path: Path, top: Path) -> Iterator[tuple[Message, Path]]:
    try:
        if path.is_symlink():
            path = Path(os.path.realpath(path))
            if not (path.is_relative_to(top) and path.is_file()):
                yield {"warning": f"{name} is left out: it is a link, and not to a file in this folder."}, path
                return
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield {"file": name, "size": status.st_size}, path
        elif stat.S_ISDIR(status.st_mode):
            yield {"folder": name}, path
            for child in sorted(os.listdir(path)):
                if not child.startswith(_PARTIAL):
                    yield from _walk(f"{name}/{child}", path / child, top)
        else:
            yield {"warning": f"{name} is left out: it is not a regular file."}, path
    except OSError as error:
        yield _unreadable(name, error), path


def _unreadable(name: str, error: OSError) -> Message:
    if isinstance(error, FileNotFoundError):  # a running job deletes its old checkpoints
        return {"warning": f"{name} was deleted during the copy."}
    return {"failed": f"{name} cannot be read: {error.strerror}."}


def _read_file(name: str, path: Path) -> Iterator[Item]:
    """A header, the blocks and their checksum. An empty checksum tells the receiver to drop them."""
    for _ in range(_TRIES):
        begun = False
        try:
            with path.open("rb") as file:
                before, digest = os.fstat(file.fileno()), hashlib.sha256()
                yield {"file": name, "executable": bool(before.st_mode & stat.S_IXUSR)}
                begun = True
                for block in _blocks(file, before.st_size):
                    digest.update(block)
                    yield block
                after = os.fstat(file.fileno())
                changed = (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
                # The beginning of a file that only grew, as a log does, is a valid earlier version of it.
                grew = after.st_size > before.st_size and _digest(file, before.st_size) == digest.hexdigest()
        except OSError as error:
            if begun:
                yield {"sha256": ""}
            yield _unreadable(name, error)
            return
        yield {"sha256": digest.hexdigest() if grew or not changed else ""}
        if grew:
            yield {"warning": f"{name} is still growing. The copy has its first {before.st_size} bytes."}
        if grew or not changed:
            return
    yield {"failed": f"{name} keeps being rewritten, and is left out."}


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    file.seek(0)
    while block := file.read(min(BLOCK, size)):
        size -= len(block)
        yield block


def _digest(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha256()
    for block in _blocks(file, size):
        digest.update(block)
    return digest.hexdigest()


def write_files(items: Iterator[Any], root: Path) -> None:
    """Writes the items of `read_files` below `root`, and nowhere else."""
    for message in items:
        if (name := message.get("folder", message.get("file"))) is None:
            continue
        path = Path(name)
        if path.anchor or ".." in path.parts or "\0" in name:
            raise TransferError(f"{name} is outside the target.")
        try:
            _make_folders(root, path.parent if "file" in message else path)
            if "file" in message:
                _write_file(items, root / path, message["executable"])
        except OSError as error:
            raise TransferError(f"cannot write {root / path}: {error.strerror}.") from None


def _make_folders(folder: Path, below: Path) -> None:
    for part in below.parts:
        folder = folder / part
        if folder.is_symlink():
            raise TransferError(f"{folder} is a link, which could lead outside the target. Use its real path.")
        if not folder.is_dir():
            folder.mkdir(exist_ok=True)


def _write_file(items: Iterator[Any], path: Path, executable: bool) -> None:
    if path.is_dir() and not path.is_symlink():
        raise TransferError(f"{path} is a folder, so a file cannot take its name.")
    partial = path.with_name(_PARTIAL + uuid.uuid4().hex)
    digest, unsynced = hashlib.sha256(), 0
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb") as file:
            while isinstance(item := next(items), bytes):
                unsynced += file.write(item)
                digest.update(item)
                if unsynced >= _SYNC_BYTES:
                    os.fsync(file.fileno())
                    unsynced = 0
        if item.get("sha256") == digest.hexdigest():
            os.replace(partial, path)
        elif item.get("sha256") != "":
            raise TransferError(f"{path} arrived damaged: its checksum differs. Try again.")
    finally:
        partial.unlink(missing_ok=True)
