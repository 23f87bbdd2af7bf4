"""Turns files into a stream of items, and back. Uploads and fetches are these two functions, with the sides swapped.

Paths are text and files are descriptors here: for a small file, `Path` and `open` would cost more than the copy.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .wire import BLOCK, Item, Message, TransferError

_PARTIAL = ".tfeks-partial-"
_SET_ASIDE = re.compile(r"[^/]+/(earlier|attempts)/")  # links there lead to places that have moved on
_TRIES = 3
_SYNC_BYTES = 64 * 2**20  # pages not yet written count against the pod's memory limit


def read_files(sources: Mapping[str, Path], within: Mapping[str, Sequence[Path]] | None = None) -> Iterator[Item]:
    """Each file or folder, under the relative name that is its key. A link arrives as what it leads to.

    `within` has the folders that links may lead into, by the first part of a name. Without it, each source's own.
    """
    return read_entries(lambda: entries(sources, within))


def entries(
    sources: Mapping[str, Path], within: Mapping[str, Sequence[Path]] | None = None
) -> Iterator[tuple[Message, str]]:
    """A `file`, a `folder`, or why one is left out; each with its real path."""
    for name, path in sources.items():
        tops = list(map(os.path.realpath, within[name.partition("/")[0]] if within else [path]))
        yield from _walk(name, os.path.join(os.path.realpath(path.parent), path.name), tops, ())


def read_entries(walk: Callable[[], Iterable[tuple[Message, str]]]) -> Iterator[Item]:
    """`walk` gives those of `entries`, once to add up their sizes and once to read them."""
    total = 0
    for number, (entry, path) in enumerate(walk()):
        if "file" in entry:
            with suppress(OSError):
                total += os.stat(path).st_size
        if number % 200 == 0:  # a long silence would look like a lost connection
            yield {"total": total}
    yield {"total": total}
    for entry, path in walk():
        yield from _read_file(entry["file"], path) if "file" in entry else [entry]


def items_of(name: str, content: bytes) -> Iterator[Item]:
    """One file, for `write_files`."""
    yield {"file": name, "executable": False}
    yield from (content[start : start + BLOCK] for start in range(0, len(content), BLOCK))
    yield {"sha256": hashlib.sha256(content).hexdigest()}


def _walk(name: str, path: str, tops: list[str], above: tuple[str, ...]) -> Iterator[tuple[Message, str]]:
    try:
        if os.path.islink(path):
            text, path = os.readlink(path), os.path.realpath(path)
            if not os.path.exists(path) or not any(Path(path).is_relative_to(top) for top in tops):
                problem = "is outside the folder" if os.path.exists(path) else "does not exist"
                kind = "warning" if "/.cache/" in text or _SET_ASIDE.match(name) else "failed"
                yield {kind: f"{name} is left out: it is a link to {text}, which {problem}."}, path
                return
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode):
            yield {"file": name}, path
        elif path in above:
            yield {"warning": f"{name} is left out: it is a link to a folder that it is in."}, path
        elif stat.S_ISDIR(mode):
            yield {"folder": name}, path
            with os.scandir(path) as found:
                children = {entry.name: entry.is_file(follow_symlinks=False) for entry in found}
            for child in sorted(children):
                if child.startswith(_PARTIAL) or child == ".run.json.partial":
                    continue
                if children[child]:
                    yield {"file": f"{name}/{child}"}, f"{path}/{child}"
                else:
                    yield from _walk(f"{name}/{child}", f"{path}/{child}", tops, (*above, path))
        else:
            yield {"warning": f"{name} is left out: it is a pipe, a socket or a device, and has no content."}, path
    except OSError as error:
        yield _unreadable(name, error), path


def _unreadable(name: str, error: OSError) -> Message:
    if isinstance(error, FileNotFoundError):
        return {"failed": f"{name} was deleted during the copy."}
    return {"failed": f"{name} cannot be read: {error.strerror}."}


def _read_file(name: str, path: str) -> Iterator[Item]:
    """A header, the blocks and their checksum. An empty checksum tells the receiver to drop them."""
    for _ in range(_TRIES):
        begun = False
        try:
            # It may have become a link or a pipe since its folder was listed.
            file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                before, digest = os.fstat(file), hashlib.sha256()
                yield {"file": name, "executable": bool(before.st_mode & stat.S_IXUSR)}
                begun = True
                for block in _blocks(file, before.st_size):
                    digest.update(block)
                    yield block
                after = os.fstat(file)
                changed = (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
                # The beginning of a file that only grew, as a log does, is a valid earlier version of it.
                grew = after.st_size > before.st_size and digest_of(file, before.st_size) == digest.hexdigest()
            finally:
                os.close(file)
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


def _blocks(file: int, size: int) -> Iterator[bytes]:
    offset = 0
    while offset < size and (block := os.pread(file, min(BLOCK, size - offset), offset)):
        offset += len(block)
        yield block


def digest_of(file: int, size: int) -> str:
    digest = hashlib.sha256()
    for block in _blocks(file, size):
        digest.update(block)
    return digest.hexdigest()


def write_files(items: Iterator[Any], root: Path) -> None:
    """Writes the items of `read_files` below `root`, and nowhere else."""
    made, partial = None, _PARTIAL + uuid.uuid4().hex
    for message in items:
        if (name := message.get("folder", message.get("file"))) is None:
            continue
        if name.startswith("/") or ".." in name.split("/") or "\0" in name:
            raise TransferError(f"{name} is outside the target.")
        folder = name.rpartition("/")[0] if "file" in message else name
        try:
            if folder != made:
                _make_folders(root, Path(folder))
                made = folder
            if "file" in message:
                _write_file(items, f"{root}/{name}", f"{root}/{folder}/{partial}", message["executable"])
        except OSError as error:
            raise TransferError(f"cannot write {root / name}: {error.strerror}.") from None


def _make_folders(folder: Path, below: Path) -> None:
    for part in below.parts:
        folder = folder / part
        if folder.is_symlink():
            raise TransferError(f"{folder} is a link, which could lead outside the target. Use its real path.")
        if not folder.is_dir():
            folder.mkdir(exist_ok=True)


def _write_file(items: Iterator[Any], path: str, partial: str, executable: bool) -> None:
    digest, unsynced, named = hashlib.sha256(), 0, False
    try:
        file = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666)
        try:
            while isinstance(item := next(items), bytes):
                digest.update(item)
                unsynced += len(item)
                if len(item) == BLOCK:  # the rename would tell too, but only after the whole of a large file
                    _refuse_folder(path)
                while item:
                    item = item[os.write(file, item) :]
                if unsynced >= _SYNC_BYTES:
                    os.fsync(file)
                    unsynced = 0
        finally:
            os.close(file)
        if item.get("sha256") == digest.hexdigest():
            os.replace(partial, path)
            named = True
        elif item.get("sha256") != "":
            raise TransferError(f"{path} arrived damaged: its checksum differs. Try again.")
    except OSError:
        _refuse_folder(path)
        raise
    finally:
        if not named:
            with suppress(FileNotFoundError):
                os.unlink(partial)


def _refuse_folder(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        raise TransferError(f"{Path(path)} is a folder, so a file cannot take its name.")
