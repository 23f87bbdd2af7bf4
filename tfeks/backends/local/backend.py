"""The runs of `tfeks run`. One is live exactly while that command holds its lock file."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NoReturn

from ...agent.volume.folder import Folder
from ...agent.volume.wire import Message
from ...errors import Failure, UsageError
from ..status import RunStatus

LOCAL_DATA = Path(".tfeks/data")  # in the project; stands for /data


@contextmanager
def claim(data: Path, run: str) -> Iterator[None]:
    """Marks the run as live, or fails if it already is."""
    lock = data / ".tfeks" / run / "local.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        while not _try_lock(file, fcntl.LOCK_EX):  # `_is_live` in another process holds it for an instant
            if _is_live(lock):
                where = data / "runs" / run
                raise Failure(f"another `tfeks run` is already training in {where}. Wait, or use another --data.")
        yield


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_live(lock: Path) -> bool:
    with suppress(FileNotFoundError), lock.open() as file:  # `tfeks rm` may just have removed it
        return not _try_lock(file, fcntl.LOCK_SH)
    return False


class LiveRun:
    ended, tasks = False, ()

    def update(self, status: RunStatus, record: Message) -> None:
        # A recorded failure may be an earlier try's, but a success is final.
        status.state = "succeeded" if record.get("status") == "succeeded" else "running"


class LocalBackend:
    start_command = "tfeks run"

    def __init__(self, data: Path) -> None:
        self.data = data

    def active_runs(self) -> dict[str, LiveRun]:
        return {lock.parent.name: LiveRun() for lock in self.data.glob(".tfeks/*/local.lock") if _is_live(lock)}

    def volume(self, *, fail_fast: bool = False) -> Folder:
        return Folder(self.data)

    def tensorboard(self, port: int | None) -> NoReturn:
        raise UsageError(
            f"local runs have no TensorBoard of their own. Run `tensorboard --logdir {self.data / 'runs'}`."
        )

    def forget(self, run_id: str) -> None:
        pass

    def close(self) -> None:
        pass
