"""Takes in an upload beside the data, and deletes one. landing.py puts it in place, and versions.py has the formats."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from .. import record
from ..layout import DATA
from ..storage import at_once, batches
from . import landing, removal, versions
from .copying import write_files
from .versions import FOLDER, Summary, is_within, overlap
from .wire import Message, TransferError

_Line = tuple[str, int, int, str]  # of an index


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransferError(f"cannot use {error.filename or 'the volume'}: {error.strerror}.") from None


def known(data: Path, roots: Sequence[str]) -> Iterator[list[Any]]:
    """For each file that was uploaded there: its path, and if it is as it was, its size, SHA-256 and executable bit."""

    def look(lines: list[_Line]) -> list[list[Any]]:
        found: list[list[Any]] = [[path] for path, *_ in lines]
        for row, (path, size, time, sha) in zip(found, lines):
            with suppress(FileNotFoundError, NotADirectoryError):
                now = os.lstat(f"{data}/{path}")
                row += [size, sha, bool(now.st_mode & stat.S_IXUSR)] * ((now.st_size, now.st_mtime_ns) == (size, time))
        return found

    with explained():
        lines = (
            line
            for root in roots
            for line in versions.read_index(data / versions.index_of(root))
            if is_within(line[0], root)
        )
        yield from chain.from_iterable(at_once(look, batches(lines)))


def receive(data: Path, items: Iterator[Any]) -> Iterator[None]:
    """`items` are those of `read_files`, and `{"gone": PATH}` for an index's stale lines. Nothing changes unless the
    last is a `commit`, which has the `roots`, the catalog's entries `before`, and the runs that are `live`.
    """
    with explained(), _incoming(data) as folder:
        tree, last, paths = folder / "tree", dict[str, Any](), set[str]()

        def noted() -> Iterator[Any]:
            path = ""
            for item in items:
                if isinstance(item, dict):
                    path = item.get("file") or item.get("gone") or path
                    last.update(item.get("commit", {}))
                    if item.get("sha256") or "gone" in item:
                        paths.add(path)
                        arrived.write(json.dumps([path, 0, 0, item.get("sha256", "")]) + "\n")
                yield item

        tree.mkdir()
        with (folder / "arrived").open("w") as arrived:
            write_files(noted(), tree)
        if last:
            yield from _patiently(lambda: _commit(data, folder, paths, last))
    with explained():
        yield from removal.sweep_up(data)


@contextmanager
def _incoming(data: Path) -> Iterator[Path]:
    """A folder that is locked for as long as its upload lives. Those of dead uploads are thrown away."""
    with landing.turn(data):
        for other in (data / FOLDER).glob("incoming-*"):
            with suppress(BlockingIOError, FileNotFoundError), (other / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                removal.discard(data, other)
        (folder := data / FOLDER / f"incoming-{uuid.uuid4().hex}").mkdir()
        lock = (folder / "lock").open("a")
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        lock.close()
        shutil.rmtree(folder, ignore_errors=True)


def _patiently(work: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C does not cut it short. Yields meanwhile, because a long silence would look like a lost connection."""
    from concurrent.futures import ThreadPoolExecutor, wait  # slow to import

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while wait([done], timeout=1).not_done:
            yield
        done.result()


def _commit(data: Path, folder: Path, paths: set[str], commit: Message) -> None:
    tree, roots = folder / "tree", commit["roots"]

    def timed(lines: list[_Line]) -> list[_Line]:
        found = [(path, os.stat(f"{tree}/{path}"), sha) for path, _, _, sha in lines if sha]
        return [(path, now.st_size, now.st_mtime_ns, sha) for path, now, sha in found]

    with landing.turn(data):
        uploads = versions.catalog(data)
        if related(uploads, roots) != commit["before"]:
            raise TransferError("another command has changed that data meanwhile, so nothing was uploaded. Try again.")
        _refuse_in_use(data, commit["live"], lambda used: any(is_within(f"{DATA}/{path}", used) for path in paths))
        uploads.update({f"{DATA}/{root}": versions.summary() for root in roots})
        (tree / FOLDER).mkdir(parents=True)
        for top in {root.partition("/")[0] for root in roots}:
            old = (line for line in versions.read_index(data / versions.index_of(top)) if line[0] not in paths)
            new = (line for line in versions.read_index(folder / "arrived") if is_within(line[0], top))
            _write_index(tree, top, chain(old, chain.from_iterable(at_once(timed, batches(new)))), uploads)
        _write_catalog(tree, uploads)
        landing.moves(tree, data)
        tree.rename(data / landing.READY)
        landing.complete(data)


def related(uploads: versions.Summaries, roots: Sequence[str]) -> dict[str, Summary]:
    paths = [f"{DATA}/{root}" for root in roots]
    return {name: each for name, each in uploads.items() if any(overlap(name, path) for path in paths)}


def _refuse_in_use(data: Path, live: Sequence[str], is_touched: Callable[[str], bool]) -> None:
    for run in live:
        with suppress(record.Unreadable):
            for used in filter(is_touched, (record.read(data / "runs" / run) or record.RunRecord()).data or ()):
                raise TransferError(in_use(run, used))


def in_use(run: str, path: str) -> str:
    return f"{run} has started on {path} and has not ended, so nothing was changed. Wait for it, or stop it first."


def _write_index(tree: Path, top: str, lines: Iterable[_Line], uploads: dict[str, Summary]) -> None:
    """Also sums up each of `uploads` that it covers."""
    own = {path: versions.summary() for path in uploads if is_within(path, f"{DATA}/{top}")}
    with (tree / versions.index_of(top)).open("w") as index:
        for line in lines:
            index.write(json.dumps(line) + "\n")
            path = above = f"{DATA}/{line[0]}"
            while above != DATA:
                if above in own:
                    versions.add_file(own[above], path, line[1], line[3])
                above = above.rpartition("/")[0]
    uploads.update(own)


def _write_catalog(tree: Path, uploads: versions.Summaries) -> None:
    (tree / versions.CATALOG).write_text(json.dumps({"format": versions.FORMAT, "uploads": uploads}, indent=2))


def remove(data: Path, path: str, live: Sequence[str]) -> Iterator[None]:
    """The data goes in one rename. Its versions go first, so that no run can record one that is not there."""

    def work() -> None:
        with landing.turn(data):
            if Path(os.path.realpath((data / path).parent)) != Path(os.path.realpath(data), path).parent:
                raise TransferError(f"{DATA}/{path} is behind a link, and nothing is deleted through one.")
            _refuse_in_use(data, live, lambda used: overlap(used, f"{DATA}/{path}"))
            uploads = {
                name: each for name, each in versions.catalog(data).items() if not is_within(name, f"{DATA}/{path}")
            }
            (tree / FOLDER).mkdir(parents=True)
            lines = (
                line for line in versions.read_index(data / versions.index_of(path)) if not is_within(line[0], path)
            )
            _write_index(tree, path.partition("/")[0], lines, uploads)
            _write_catalog(tree, uploads)
            tree.rename(data / landing.READY)
            landing.complete(data)
            removal.discard(data, data / path)

    with explained(), _incoming(data) as folder:
        tree = folder / "tree"
        yield from _patiently(work)
    yield from removal.sweep_up(data)
