"""Copies files over a `Wire`. Uploads and fetches are the same two functions, with the sides swapped."""

from __future__ import annotations

import hashlib
import os
import stat
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from .wire import BLOCK, Lost, Message, Refused, Wire

PARTIAL = ".tfeks-partial-"
_TRIES = 3
_SYNC_BYTES = 64 * 2**20  # pages not yet written count against the pod's memory limit


class Tally:
    """What a copy has done so far. Both sides feed it the same items, and so agree."""

    def __init__(self) -> None:
        self.total = self.bytes = self.files = 0
        self.notes: list[str] = []
        self.missed: list[str] = []
        self._current = 0

    def count(self, item: Message | bytes) -> None:
        if isinstance(item, bytes):
            self.bytes += len(item)
            self._current += len(item)
        elif "sha256" in item:
            self.files += bool(item["sha256"])
            self.bytes -= 0 if item["sha256"] else self._current
            self._current = 0
        elif "total" in item:
            self.total = item["total"]
        elif "note" in item:
            self.notes.append(item["note"])
        elif "missed" in item:
            self.missed.append(item["missed"])


def send(wire: Wire, sources: Mapping[str, Path], tally: Tally) -> None:
    """Sends each file or folder under the relative name that is its key."""
    for item in _items(sources):
        wire.send(item)
        tally.count(item)
    wire.send({"end": True})


def _items(sources: Mapping[str, Path]) -> Iterator[Message | bytes]:
    total = 0
    for number, (entry, _) in enumerate(_entries(sources)):
        total += entry.get("size", 0)
        if number % 200 == 0:  # a long silence would look like a lost connection
            yield {"total": total}
    yield {"total": total}
    for entry, path in _entries(sources):
        yield from _file(entry["file"], path) if "file" in entry else [entry]


def _entries(sources: Mapping[str, Path]) -> Iterator[tuple[Message, Path]]:
    for name, path in sources.items():
        yield from _walk(name, path.resolve(), path.resolve())


def _walk(name: str, path: Path, top: Path) -> Iterator[tuple[Message, Path]]:
    try:
        if path.is_symlink():
            path = Path(os.path.realpath(path))
            if not (path.is_relative_to(top) and path.is_file()):
                yield {"note": f"{name} is left out: it is a link, and not to a file in this folder."}, path
                return
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield {"file": name, "size": status.st_size}, path
        elif stat.S_ISDIR(status.st_mode):
            yield {"folder": name}, path
            for child in sorted(os.listdir(path)):
                if not child.startswith(PARTIAL):
                    yield from _walk(f"{name}/{child}", path / child, top)
        else:
            yield {"note": f"{name} is left out: it is not a regular file."}, path
    except OSError as error:
        yield _unreadable(name, error), path


def _unreadable(name: str, error: OSError) -> Message:
    if isinstance(error, FileNotFoundError):  # a running job deletes its old checkpoints
        return {"note": f"{name} was deleted during the copy."}
    return {"missed": f"{name} cannot be read: {error.strerror}."}


def _file(name: str, path: Path) -> Iterator[Message | bytes]:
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
                # What was sent of a file that only grew, as a log does, is still a state that it was in.
                grew = after.st_size > before.st_size and _digest(file, before.st_size) == digest.hexdigest()
        except OSError as error:
            if begun:
                yield {"sha256": ""}
            yield _unreadable(name, error)
            return
        yield {"sha256": digest.hexdigest() if grew or not changed else ""}
        if grew:
            yield {"note": f"{name} is still growing. The copy has its first {before.st_size} bytes."}
        if grew or not changed:
            return
    yield {"missed": f"{name} keeps being rewritten, and is left out."}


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


def receive(wire: Wire, root: Path, tally: Tally) -> None:
    """Writes what `send` sends below `root`, and nowhere else."""
    while "end" not in (message := wire.message()):
        tally.count(message)
        name = message.get("folder", message.get("file"))
        try:
            if "folder" in message:
                _folder(root, _parts(name))
            elif "file" in message:
                *parents, last = _parts(name) or [""]
                _write(wire, _folder(root, parents) / last, message["executable"], tally)
        except OSError as error:
            raise Refused(f"cannot write {root / str(name)}: {error.strerror}.") from None


def _parts(name: object) -> list[str]:
    path = Path(str(name))
    if path.anchor or ".." in path.parts or "\0" in str(name):
        raise Refused(f"{name} is outside the target.")
    return list(path.parts)


def _folder(root: Path, parts: list[str]) -> Path:
    for part in parts:
        root = root / part
        if root.is_symlink():
            raise Refused(f"{root} is a link, which could lead outside the target. Use its real path.")
        if not root.is_dir():
            root.mkdir(exist_ok=True)
    return root


def _write(wire: Wire, path: Path, executable: bool, tally: Tally) -> None:
    if path.is_dir() and not path.is_symlink():
        raise Refused(f"{path} is a folder, so a file cannot take its name.")
    partial = path.with_name(PARTIAL + uuid.uuid4().hex)
    digest, unsynced = hashlib.sha256(), 0
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb") as file:
            while isinstance(item := wire.receive(), bytes):
                file.write(item)
                digest.update(item)
                tally.count(item)
                unsynced += len(item)
                if unsynced >= _SYNC_BYTES:
                    os.fsync(file.fileno())
                    unsynced = 0
        if "sha256" not in item:
            raise Lost("the stream is garbled")
        if item["sha256"]:
            if item["sha256"] != digest.hexdigest():
                raise Refused(f"{path} arrived damaged: its checksum differs. Try again.")
            os.replace(partial, path)
        tally.count(item)
    finally:
        partial.unlink(missing_ok=True)
