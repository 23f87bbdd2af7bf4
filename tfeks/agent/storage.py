"""Access to a volume that may be full, read-only, stale or silent."""

from __future__ import annotations

import errno
import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_in_progress: dict[int, float] = {}  # by thread: when its access began


def retried(access: Callable[[], T]) -> T:
    """NFS reports a stale handle when another node has just replaced the file. Opening it again mends that."""
    try:
        return access()
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise
    return access()


def replace_file(path: Path, content: bytes) -> None:
    """A kill at any moment leaves the old file or the whole new one. Writers of one path must take turns."""

    def write() -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    try:
        retried(write)
    except FileNotFoundError:  # a script is emptying the folder
        write()


def at_once(access: Callable[[T], R], items: Iterable[T], threads: int = 16) -> Iterator[R]:
    """In order. EFS takes milliseconds for each access, but many can wait together. It reads only a little ahead."""
    from concurrent.futures import Future, ThreadPoolExecutor  # slow to import

    pool, begun = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for item in items:
            begun.append(pool.submit(access, item))
            if len(begun) >= 4 * threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """For accesses that cost less than handing each to a thread, where the volume is fast."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, 64)), [])


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other pods too, as EFS supports locks. The kernel releases it if the holder dies."""
    retried(lambda: path.parent.mkdir(parents=True, exist_ok=True))
    with retried(lambda: path.open("a")) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def watched() -> Iterator[None]:
    """For an access that should take moments."""
    _in_progress[threading.get_ident()] = time.monotonic()
    try:
        yield
    finally:
        del _in_progress[threading.get_ident()]


def on_hang(seconds: float, give_up: Callable[[], None]) -> None:
    """A hard NFS mount waits for ever, and so does a lock whose holder is frozen."""

    def watch() -> None:
        overdue = 0
        while overdue < 3:  # more than once, as this process may itself have just been frozen
            time.sleep(0.5)
            now = time.monotonic()
            overdue = overdue + 1 if now - min(_in_progress.copy().values(), default=now) > seconds else 0
        give_up()

    threading.Thread(target=watch, daemon=True).start()


def explain(error: OSError) -> str:
    advice = {
        errno.ENOSPC: "Free some space, as with `tfeks rm`",
        errno.EDQUOT: "Free some space, as with `tfeks rm`",
        errno.EACCES: "The volume must be writable by the pods' uid and gid, 1000",
        errno.EROFS: "The volume must be writable",
    }.get(error.errno or 0, "Check the volume and the node")
    return f"cannot use {error.filename or 'the volume'}: {error.strerror or error}. {advice}"
