"""A volume that is mounted here. A script can write anything to it, so nothing is taken on trust."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .. import runfile
from .copying import read_files, write_files
from .wire import BLOCK, Item, Message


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
            yield {"record": record, "problem": problem, "metrics": _metrics(self._runs / run / "metrics.jsonl")}

    def tasks(self, run: str) -> list[str]:
        return sorted(path.stem for path in (self._runs / run / "logs").glob("*.log") if path.is_file())

    def log(self, run: str, task: str, offset: int) -> bytes:
        # Opened anew each time: only then does NFS show what another node has appended.
        with suppress(FileNotFoundError), (self._runs / run / "logs" / f"{task}.log").open("rb") as file:
            file.seek(offset)
            return file.read(4 * BLOCK)
        return b""

    def kind(self, path: str) -> str | None:
        return "folder" if (self._data / path).is_dir() else "file" if (self._data / path).exists() else None

    def read(self, sources: Mapping[str, str]) -> Generator[Item, None, None]:
        yield from read_files({name: self._data / path for name, path in sources.items()})

    def write(self, items: Iterator[Item]) -> None:
        self._data.mkdir(parents=True, exist_ok=True)
        write_files(items, self._data)


def _metrics(path: Path) -> Message:
    """The last value of each name near the file's end, since training and evaluation may take turns."""
    lines: list[bytes] = []
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - BLOCK, 0))
                lines = file.read(BLOCK).splitlines()
    latest: Message = {}
    for line in lines:
        with suppress(ValueError, RecursionError, AttributeError):  # cut by the seek, half written, or not an object
            latest.update(pair for pair in json.loads(line).items() if not isinstance(pair[1], (dict, list)))
    # Strict JSON has no NaN or Infinity.
    return {name: str(v) if isinstance(v, float) and not math.isfinite(v) else v for name, v in latest.items()}
