"""A volume that is mounted here. A script can write anything to it, so nothing is taken on trust."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from .. import record
from ..storage import locked
from . import earlier, metrics, removal
from .copying import read_files, write_files
from .wire import BLOCK, Item, Message, TransferError
from .work import OUTPUTS, WorkFolder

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
                found, problem = record.read_json(self._runs / run), None
            except record.Unreadable as error:
                found, problem = {}, f"its {error}."
            except OSError as error:
                found, problem = {}, f"its run.json cannot be read: {error.strerror}."
            found.pop("history", None)  # up to 50 kB for each run
            if found.get("status") == "succeeded":
                found.pop("last_output", None)
            masked = f"{self._data}/.tfeks/{run}/{metrics.MASKED}"
            figures = metrics.latest(masked if os.path.exists(masked) else f"{self._runs}/{run}/{metrics.FILE}")
            yield {"record": found, "problem": problem, "metrics": figures}

    def history(self, run: str) -> list[Message]:
        with suppress(record.Unreadable, OSError):
            if found := record.read(self._runs / run):
                return [each for each in found.history if isinstance(each, dict)]
        return []

    def note_end(self, run: str, ending: Message) -> None:
        run_dir = self._runs / run
        with suppress(record.Unreadable), locked(record.private_dir(run_dir) / record.LOCK):
            if (before := record.read(run_dir)) != (after := record.ended(before, ending)):
                record.write(run_dir, after)

    def start_over(self, run: str) -> None:
        run_dir = self._runs / run
        with locked(record.private_dir(run_dir) / record.LOCK):
            if old := record.read(run_dir):
                earlier.set_aside(run_dir, old)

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

    def has(self, run: str, part: str) -> bool:
        return bool(self._sources(run, part))

    def _sources(self, run: str, part: str) -> dict[str, Path]:
        """With what is still in the working folders of a run that goes on, or whose node has vanished."""
        found, wanted = {}, Path(run, part)
        if os.path.lexists(self._runs / wanted):
            found[str(wanted)] = self._runs / wanted
        for folder in WorkFolder.all_of(self._runs / run) if wanted.parts[1:2] in ((), (OUTPUTS,)) else ():
            for name, path in folder.new_entries().items():
                if (entry := Path(run, OUTPUTS, name)).is_relative_to(wanted):
                    found[str(entry)] = path
                elif wanted.is_relative_to(entry) and os.path.lexists(inner := path / wanted.relative_to(entry)):
                    found[str(wanted)] = inner
        return found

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

    def remove(self, run: str) -> None:
        removal.remove_run(self._data, run)

    def sweep_up(self) -> Iterator[None]:
        return removal.sweep_up(self._data)

    def read(self, parts: Mapping[str, Sequence[str]]) -> Generator[Item, None, None]:
        sources: dict[str, Path] = {}
        for run, names in parts.items():
            for part in names:
                sources |= (found := self._sources(run, part))
                if not found:
                    yield {"failed": f"{Path(run, part)} was deleted during the copy."}
        within = {run: [self._runs / run, record.private_dir(self._runs / run) / "work"] for run in parts}
        yield from read_files(sources, within)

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
