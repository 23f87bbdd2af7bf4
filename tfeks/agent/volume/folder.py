"""A volume that is mounted here. A script can write anything to it, so nothing is taken on trust."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import stat
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from .. import runfile
from .copying import read_files, write_files
from .removal import remove_run
from .wire import BLOCK, Item, Message, TransferError

_LARGEST_CONTENT = 16 * 2**20
# A progress bar redraws itself after \r; each drawing counts as a line.
LINE_BREAK = re.compile(rb"\r?\n|\r(?=[^\r\n])")
_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}


class Folder:
    """`backends.base.Volume` describes the methods."""

    def __init__(self, data: Path) -> None:
        self._data, self._runs = data, data / "runs"

    def run_ids(self) -> list[str]:
        entries = os.scandir(self._runs) if self._runs.is_dir() else ()
        return sorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")

    def runs(self, ids: Sequence[str]) -> Iterator[Message]:
        for run in ids:
            try:
                record, problem = runfile.read(self._runs / run), None
            except runfile.Unreadable as error:
                record, problem = {}, f"its {error}."
            except OSError as error:
                record, problem = {}, f"its run.json cannot be read: {error.strerror}."
            record.pop("history", None)  # up to 50 kB for each run
            if record.get("status") == "succeeded":
                record.pop("last_output", None)
            yield {"record": record, "problem": problem, "metrics": _metrics(f"{self._runs}/{run}/metrics.jsonl")}

    def history(self, run: str) -> list[Message]:
        with suppress(runfile.Unreadable, OSError):
            if isinstance(entries := runfile.read(self._runs / run).get("history"), list):
                return [each for each in entries if isinstance(each, dict)]
        return []

    def tasks(self, run: str) -> list[str]:
        return sorted(path.stem for path in (self._runs / run / "logs").glob("*.log") if path.is_file())

    def log(self, run: str, task: str, offset: int) -> bytes:
        # Opened anew each time: only then does NFS show what another node has appended.
        with suppress(FileNotFoundError), (self._runs / run / "logs" / f"{task}.log").open("rb") as file:
            file.seek(offset)
            return file.read(4 * BLOCK)
        return b""

    def log_tail(self, run: str, task: str, lines: int) -> int:
        with suppress(FileNotFoundError), (self._runs / run / "logs" / f"{task}.log").open("rb") as file:
            return _start_of_last(file, lines)
        return 0

    def kind(self, path: str) -> str | None:
        return "folder" if (self._data / path).is_dir() else "file" if (self._data / path).exists() else None

    def entries(self, path: str) -> Iterator[Message]:
        target = self._data / path
        try:
            folder, names = (target, sorted(os.listdir(target))) if target.is_dir() else (target.parent, [target.name])
            for name in names:
                with suppress(FileNotFoundError, NotADirectoryError):
                    info = os.lstat(f"{folder}/{name}")
                    kind = _KINDS.get(stat.S_IFMT(info.st_mode), "other")
                    yield {"name": name, "kind": kind, "size": info.st_size, "modified": info.st_mtime}
        except OSError as error:
            raise TransferError(f"cannot list {target}: {error.strerror}.") from None

    def content(self, path: str) -> bytes | None:
        target = self._data / path
        try:
            if not stat.S_ISREG(target.stat().st_mode):
                raise TransferError(f"{target} is not a file.")
            with target.open("rb") as file:
                content = file.read(_LARGEST_CONTENT + 1)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise TransferError(f"cannot read {target}: {error.strerror}.") from None
        if len(content) > _LARGEST_CONTENT:
            raise TransferError(f"{target} is larger than {_LARGEST_CONTENT >> 20} MiB.")
        return content

    def put(self, path: str, text: str) -> None:
        content = text.encode()
        header, end = {"file": path, "executable": False}, {"sha256": hashlib.sha256(content).hexdigest()}
        items: list[Item] = [header, content, end]
        self.write(iter(items))

    def remove(self, run: str) -> Iterator[None]:
        return remove_run(self._data, run)

    def read(self, sources: Mapping[str, str]) -> Generator[Item, None, None]:
        yield from read_files({name: self._data / path for name, path in sources.items()})

    def write(self, items: Iterator[Item]) -> None:
        self._data.mkdir(parents=True, exist_ok=True)
        write_files(items, self._data)


def _start_of_last(file: BinaryIO, lines: int) -> int:
    """The offset of the last `lines` lines. The file is read from its end, and no further than that."""
    size = end = file.seek(0, os.SEEK_END)
    while end and lines:
        start = file.seek(max(end - BLOCK, 0))
        block = file.read(end - start + 1)  # with the next byte, which decides what a \r is
        for offset in reversed([start + match.end() for match in LINE_BREAK.finditer(block)]):
            if offset <= end and offset < size:
                lines -= 1
                if not lines:
                    return offset
        end = start
    return end


def _metrics(path: str) -> Message:
    """The last value of each name near the file's end, since training and evaluation may take turns."""
    lines: list[bytes] = []
    with suppress(OSError):
        if stat.S_ISREG((info := os.stat(path)).st_mode):
            with open(path, "rb", buffering=0) as file:
                file.seek(max(info.st_size - BLOCK, 0))
                lines = file.read(min(info.st_size, BLOCK)).splitlines()
    latest: Message = {}
    for row in _parsed(lines):
        if isinstance(row, dict):
            latest.update(row)
    # Strict JSON has no NaN or Infinity.
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in latest.items()
        if not isinstance(value, (dict, list))
    }


def _parsed(lines: list[bytes]) -> list[Any]:
    """Those that are JSON. One call for many lines is several times faster than a call for each."""
    try:
        return list(json.loads(b"[%b]" % b",".join(lines)))
    except (ValueError, RecursionError):  # a line was cut by the seek, or is half written
        half = len(lines) // 2
        return _parsed(lines[:half]) + _parsed(lines[half:]) if half else []
