"""The version of some data: a sum over its files of a hash of each one's path and content.

A file that `tfeks upload` has not written, or that has changed since, has its size and time in place of its content.
.tfeks/uploads holds `catalog.json`, with the version of each upload, and for each name at the top of the volume an
index, with a line `[path, size, time, SHA-256]` for each uploaded file. Both are of format 1.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..layout import DATA, DATASETS
from ..storage import at_once, batches, retried
from . import traffic

FOLDER, FORMAT = ".tfeks/uploads", 1
CATALOG = f"{FOLDER}/catalog.json"
Summary = dict[str, Any]  # version, files, bytes, and `metered`: the bytes that EFS bills for reading all of it
Summaries = Mapping[str, Summary]  # by the path that pods see
_DIGITS = 12


class Entry(NamedTuple):
    name: str  # below what was listed: empty, or with a leading slash
    mode: int
    size: int
    time: int  # in nanoseconds


def summary() -> Summary:
    """Of nothing."""
    return {"version": "0" * _DIGITS, "files": 0, "bytes": 0, "metered": 0}


def _add(total: Summary, part: Summary) -> None:
    total["version"] = f"{(int(total['version'], 16) + int(part['version'], 16)) % 16**_DIGITS:0{_DIGITS}x}"
    for name in ("files", "bytes", "metered"):
        total[name] += part[name]


def add_file(total: Summary, path: str, size: int, content: str) -> None:
    version = hashlib.sha256(os.fsencode(f"{path}\0{content}")).hexdigest()[:_DIGITS]
    _add(total, {"version": version, "files": 1, "bytes": size, "metered": traffic.metered_file(size)})


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def overlap(first: str, second: str) -> bool:
    return is_within(first, second) or is_within(second, first)


def index_of(path: str) -> str:
    """Relative to the volume, like `path`."""
    return f"{FOLDER}/{hashlib.sha256(os.fsencode(path.partition('/')[0])).hexdigest()[:32]}.jsonl"


def read_index(file: Path) -> Iterator[tuple[str, int, int, str]]:
    with suppress(FileNotFoundError), retried(lambda: file.open("rb")) as lines:
        try:
            for path, size, time, content in map(json.loads, lines):
                yield str(path), size, time, content
        except (ValueError, TypeError):
            raise OSError(0, "it is damaged. Remove it, and upload that data again", str(file)) from None


def catalog(data: Path) -> dict[str, Summary]:
    try:
        stored = json.loads(retried((data / CATALOG).read_bytes))
        if stored["format"] == FORMAT:
            return {path: {name: each[name] for name in summary()} for path, each in stored["uploads"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    advice = "Upgrade tfeks, or remove the file and upload the data again"
    raise OSError(0, f"it is damaged, or from a later release. {advice}", str(data / CATALOG))


def uploaded(path: str, uploads: Summaries) -> Summary:
    """Of the uploads at or below `path`."""
    total, below = summary(), {each for each in uploads if is_within(each, path)}
    for each in below:
        if not below.intersection(map(str, Path(each).parents)):
            _add(total, uploads[each])
    return total


def locate(path: str, data: Path, datasets: Mapping[str, Path]) -> Path | None:
    """Where a pod's path is here. None for a dataset that is not mounted."""
    if is_within(path, DATA):
        return data / path[len(DATA) + 1 :]
    name, _, rest = path[len(DATASETS) + 1 :].partition("/")
    return datasets[name] / rest if name in datasets else None


def datasets_in(folder: Path) -> dict[str, Path]:
    return {each.name: each for each in folder.glob("*")}


def listing(top: Path) -> Iterator[Entry]:
    """Each folder before what it holds. Links below `top` are not followed."""

    def names_in(folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in os.listdir(f"{top}{folder}")]

    def look(names: list[str]) -> list[Entry]:
        found = [(name, os.stat(f"{top}{name}", follow_symlinks=not name)) for name in names]
        return [Entry(name, each.st_mode, each.st_size, each.st_mtime_ns) for name, each in found]

    names: Iterator[str] = iter([""])
    while True:
        folders = []
        for entries in at_once(look, batches(names)):
            folders += [entry.name for entry in entries if stat.S_ISDIR(entry.mode)]
            yield from entries
        if not folders:
            return
        names = (name for each in at_once(names_in, folders) for name in each)


class Measure:
    """Sums up a listing of `path`. `data` is the volume, whose index knows the content of uploaded files."""

    def __init__(self, path: str, data: Path) -> None:
        self._path, self.total = path, summary()
        lines = read_index(data / index_of(path[len(DATA) + 1 :])) if is_within(path, DATA) else ()
        # Small keys, as there may be millions.
        self._contents = {hash((f"{DATA}/{name}", size, time)): bytes.fromhex(sha) for name, size, time, sha in lines}

    def add(self, entry: Entry) -> None:
        if not stat.S_ISDIR(entry.mode):
            known = self._contents.get(hash((path := self._path + entry.name, entry.size, entry.time)))
            add_file(self.total, path, entry.size, known.hex() if known else f"{entry.size} {entry.time}")


def changed(recorded: Summaries, uploads: Summaries, measured: Summaries) -> list[str]:
    """`recorded` is a run's `data`. What it has listed, and is not in `measured`, is judged by the uploads alone."""

    def differs(path: str, then: Summary) -> bool:
        if then.get("listed") and path in measured:
            return bool(then.get("version") != measured[path]["version"])
        return bool(then.get("uploads") != uploaded(path, uploads)["version"])

    return sorted(path for path, then in recorded.items() if differs(path, then))


def refusal(run: str, paths: list[str], *, done: bool, local: bool) -> str:
    """With no full stop."""
    shown = ", ".join(paths[:3]) + f" and {len(paths) - 3} more" * (len(paths) > 3)
    retry = f"`tfeks retry {run} --from-scratch{' --local' * local}` trains it on the data as it is now"
    otherwise = "" if done else ". With --changed-data in place of --from-scratch, it resumes all the same"
    return f"its data has changed since it started: {shown}. {retry}{otherwise}"
