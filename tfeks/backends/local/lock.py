"""A local run is live exactly while `tfeks run` holds its lock file, which has that process's id."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ...agent.volume import sweeps
from ...agent.volume.wire import Message
from ...errors import AlreadyExists


@contextmanager
def claim(data: Path, run: str) -> Iterator[None]:
    """Marks the run as live, or fails if it already is."""
    lock = data / ".tfeks" / run / "local.lock"
    while True:
        lock.parent.mkdir(parents=True, exist_ok=True)
        if data.parent.name == ".tfeks":  # keeps the runs out of `git status`
            (data.parent / ".gitignore").write_text("*\n")
        with lock.open("a") as file:
            while not _try_lock(file, fcntl.LOCK_EX):  # `is_live` in another process holds it for an instant
                if is_live(lock):
                    where = data / "runs" / run
                    raise AlreadyExists(
                        f"another `tfeks run` is already training in {where}. Wait, or use another --data."
                    )
            if lock.exists() and os.path.samestat(lock.stat(), os.fstat(file.fileno())):  # or `rm` has just taken it
                file.truncate(0)
                print(os.getpid(), file=file, flush=True)
                yield
                return


@contextmanager
def line_up(data: Path, trials: Mapping[str, Message]) -> Iterator[Callable[[], None]]:
    """Shows other commands the trials that wait for their turn. Yields what to call once the next has been claimed."""
    path = data / ".tfeks" / sweeps.FOLDER / f"{os.getpid()}.local"
    if not trials:
        yield lambda: None
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", buffering=1) as file:
        try:
            print(json.dumps(trials), file=file)
            fcntl.flock(file, fcntl.LOCK_EX)
            yield lambda: print(file=file)
        finally:
            path.unlink(missing_ok=True)


def waiting(data: Path) -> Iterator[tuple[str, Message, int]]:
    """Each with what `line_up` was told of it, and the id of the process that will train it."""
    for path in filter(is_live, data.glob(f".tfeks/{sweeps.FOLDER}/*.local")):
        with suppress(FileNotFoundError):
            trials, *taken = path.read_text().splitlines()
            yield from ((run, told, int(path.stem)) for run, told in list(json.loads(trials).items())[len(taken) :])


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_live(lock: Path) -> bool:
    with suppress(FileNotFoundError), lock.open() as file:  # `tfeks rm` may just have removed it
        return not _try_lock(file, fcntl.LOCK_SH)
    return False
