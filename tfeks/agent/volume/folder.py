"""A volume that is mounted here. A script can write anything to it, so nothing is taken on trust."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from .. import record
from ..record import RunRecord, Sweep
from ..storage import at_once, locked, replace_file
from . import curves, earlier, landing, metrics, removal, sweeps, uploads, versions
from .copying import read_files, write_files
from .wire import BLOCK, Item, Message, TransferError
from .work import OUTPUTS, WorkFolder

_LARGEST_CONTENT = 16 * 2**20
_CURVE_BYTES, _CURVES = 8 * 2**20, 50
# A progress bar redraws itself after \r; each drawing counts as a line.
LINE_BREAK = re.compile(rb"\r?\n|\r(?=[^\r\n])")
_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}


class Folder:
    """`backends.base.Volume` describes the methods."""

    def __init__(self, data: Path, datasets: Mapping[str, Path] | None = None) -> None:
        self._data, self._runs, self._datasets = data, data / "runs", datasets or {}
        self._lines: dict[str, curves.Lines] = {}  # so that `status --watch` reads only what is new

    def run_ids(self) -> list[str]:
        entries = os.scandir(self._runs) if self._runs.is_dir() else ()
        return sorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")

    def runs(self, ids: Sequence[str]) -> Iterator[Message]:
        catalog = None
        with suppress(OSError):  # whatever needs the versions will say what is wrong
            catalog = versions.catalog(self._data)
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
            figures, summary = self._figures(run)
            told = {"record": found, "problem": problem, "metrics": figures, "progress": summary.get("progress")}
            data = RunRecord.of({"data": found["data"]}).data if found.get("data") else None
            yield told | ({"changed_data": versions.changed(data, catalog, {})} if data and catalog is not None else {})

    def _figures(self, run: str) -> tuple[Message, dict[str, Message]]:
        private = f"{self._data}/.tfeks/{run}"
        masked, summary = f"{private}/{metrics.MASKED}", metrics.summary(private)
        written = metrics.latest(masked if os.path.exists(masked) else f"{self._runs}/{run}/{metrics.FILE}")
        return summary.get("latest", {}) | written, summary

    def curves(self, ids: Sequence[str]) -> Iterator[Message]:
        for run in ids:
            path = self._runs / run / metrics.FILE
            lines = self._lines.setdefault(run, curves.Lines(path, last_bytes=_CURVE_BYTES))
            for _ in range(_CURVE_BYTES // 2**20):  # a script may write faster than this reads
                lines.read()
            figures, summary = self._figures(run)  # which has no name that holds a secret
            names = [name for name in metrics.by_interest(lines.curves) if name in figures]
            written = {name: lines.curves[name].as_json() for name in names[:_CURVES]}
            yield summary.get("curves", {}) | written

    def history(self, run: str) -> list[Message]:
        with suppress(record.Unreadable, OSError):
            if found := record.read(self._runs / run):
                return [each for each in found.history if isinstance(each, dict)]
        return []

    def note_ends(self, endings: Mapping[str, Message]) -> Iterator[None]:
        def note(run: str) -> None:
            run_dir = self._runs / run
            with suppress(record.Unreadable), locked(record.private_dir(run_dir) / record.LOCK):
                if (before := record.read(run_dir)) != (after := record.ended(before, endings[run])):
                    record.write(run_dir, after)

        return at_once(note, endings)

    def share_source(self, ids: Sequence[str]) -> Iterator[str]:
        paths = [self._runs / run / record.SOURCE for run in ids]
        if (archive := next((path.read_bytes() for path in paths if path.is_file()), None)) is None:
            return iter(ids)
        return filter(None, at_once(lambda path: replace_file(path, archive), [p for p in paths if not p.exists()]))

    def join(self, ids: Sequence[str], sweep: Message) -> None:
        for run in ids:
            with self._editing(run) as found:
                found.join(Sweep.of(sweep))

    def reprieve(self, run: str) -> None:
        with self._editing(run) as found:
            if found.status == "pruned":
                found.status, found.interrupted, found.to_the_end = "failed", True, True
                found.reason = "it was pruned and then retried, and has not started since"

    def accept_data(self, run: str) -> None:
        with self._editing(run) as found:
            found.earlier_data, found.data = [*found.earlier_data, found.data or {}], None

    @contextmanager
    def _editing(self, run: str) -> Iterator[RunRecord]:
        run_dir = self._runs / run
        with locked(record.private_dir(run_dir) / record.LOCK):
            found = record.read(run_dir)
            before = found and found.as_json()
            yield found or RunRecord()
            if found and found.as_json() != before:
                record.write(run_dir, found)

    def start_over(self, run: str) -> None:
        run_dir = self._runs / run
        with locked(record.private_dir(run_dir) / record.LOCK):
            if old := record.read(run_dir):
                self._leave_sweeps(run, old, keep_spending=True)
                earlier.set_aside(run_dir, old)

    def _leave_sweeps(self, run: str, found: RunRecord, *, keep_spending: bool) -> None:
        """Or other trials would compete with scores that are gone."""
        for sweep in found.sweeps:
            with suppress(sweeps.Damaged), sweeps.editing(self._data, sweep["id"]) as entries:
                if (entry := entries.pop(run, None)) and keep_spending:
                    entries[run] = sweeps.Entry(spans=entry.spans)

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
            landing.settle(self._data)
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
        found = None
        with suppress(record.Unreadable, OSError, ValueError):
            found = record.read(self._runs / run)
        removal.remove_run(self._data, run)
        self._leave_sweeps(run, found or RunRecord(), keep_spending=False)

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

    def catalog(self) -> dict[str, versions.Summary]:
        with uploads.explained():
            landing.settle(self._data)
            return versions.catalog(self._data)

    def measure(self, paths: Sequence[str]) -> Iterator[Message]:
        with uploads.explained():
            for path in paths:
                if top := versions.locate(path, self._data, self._datasets):
                    measure = versions.Measure(path, self._data)
                    for number, entry in enumerate(versions.listing(top) if top.exists() else ()):
                        measure.add(entry)
                        yield from [{}] * (number % 200 == 0)  # a long silence would look like a lost connection
                    yield {path: measure.total | {"exists": top.exists()}}

    def uploaded_files(self, roots: Sequence[str]) -> Iterator[list[Any]]:
        return uploads.known(self._data, roots)

    def upload(self, items: Iterator[Item]) -> Iterator[None]:
        return uploads.receive(self._data, items)

    def remove_path(self, path: str, live: Sequence[str]) -> Iterator[None]:
        return uploads.remove(self._data, path, live)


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
