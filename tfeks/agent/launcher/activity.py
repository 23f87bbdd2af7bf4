"""Whether a run is getting anywhere, judged without walking a large directory on EFS."""

from __future__ import annotations

import heapq
import itertools
import os
import re
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..output import Output

_ENTRIES_PER_FOLDER = 200
_ENTRIES = 1000
_CONVENTIONAL = ("metrics.jsonl", "checkpoints", "model", "tensorboard")
_OURS = re.compile(r"logs/(chief|ps|worker|evaluator)-\d+\.log|run\.json|\.run\.json\.partial")
_LIKE_A_CHECKPOINT = re.compile(r"ckpt|checkpoint|snapshot|\.(pth?|keras|h5|safetensors|npz|pkl)$", re.IGNORECASE)
_LOG = re.compile(r"tfevents|\.(log|csv|txt|jsonl|lock)$")  # such a file stays open
QUIET_SECONDS = 60
_BUSY_SHARE = 0.1  # of a core; a server that only waits uses less
_SERVER_QUIET_SECONDS = 1


def fingerprint(root: Path, only: re.Pattern[str] | None = None) -> int:
    """Changes when the script changes the tree. Looks at a bounded sample, the newest folders first.

    A subfolder's own time covers the files made in it. The top one's changes with run.json, so its files are counted.
    Only a write into an old file of a huge tree can go unseen.
    """
    seen: set[tuple[str, int, int]] = set()
    folders = [(0, "")]
    with suppress(OSError):
        seen.add((".", 0, sum(not _OURS.fullmatch(name) for name in os.listdir(root))))
    while folders and len(seen) < _ENTRIES:
        folder = heapq.heappop(folders)[1]
        with suppress(OSError), os.scandir(root / folder) as entries:
            names = {entry.name for entry in itertools.islice(entries, _ENTRIES_PER_FOLDER)}
            for name in sorted(names if folder else {*names, *_CONVENTIONAL}):
                path = os.path.join(folder, name)
                if not _OURS.fullmatch(path):
                    with suppress(OSError):
                        found = os.lstat(root / path)
                        seen.add((path, found.st_mtime_ns, found.st_size))
                        if stat.S_ISDIR(found.st_mode):
                            heapq.heappush(folders, (-found.st_mtime_ns, path))
    counted = sorted(each for each in seen if not only or only.search(each[0]))
    return zlib.crc32(ascii(counted).encode())  # the same in every process


def checkpoints_of(run_dir: Path, work_dir: Path) -> int:
    """Changes with a new checkpoint, but not with a log that every start writes to."""
    return fingerprint(run_dir / "checkpoints") ^ fingerprint(work_dir, _LIKE_A_CHECKPOINT)


def await_saves(pids: Callable[[], list[int]], seconds: float) -> None:
    """Returns once these processes are writing no checkpoint, nor are between two files of one."""
    deadline, calm = time.monotonic() + seconds, 0
    while calm < 3 and time.monotonic() < deadline:
        calm = 0 if any(map(_is_saving, pids())) else calm + 1
        time.sleep(0.02)


def _is_saving(pid: int) -> bool:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                name = "/".join(Path(os.readlink(link)).parts[-3:])
                is_saved = (_LIKE_A_CHECKPOINT.search(name) or "model/" in name) and not _LOG.search(name)
                if is_saved and link.lstat().st_mode & stat.S_IWUSR:  # a link's mode is that of the open file
                    return True
    return False


class StallWatch:
    """Looks at the folders only while the lead is silent, and then ten times in a timeout."""

    def __init__(self, folders: list[Path], timeout: float, last_output: Callable[[], float]) -> None:
        self._folders, self._timeout, self._last_output = folders, timeout, last_output
        self._progressed = self._looked = time.monotonic()
        self._fingerprint: list[int] | None = None

    def stalled(self) -> bool:
        now = time.monotonic()
        self._progressed = max(self._progressed, self._last_output())
        overdue = now - self._progressed >= self._timeout
        if overdue or now - max(self._progressed, self._looked) >= self._timeout / 10:
            previous, self._looked = self._fingerprint, now
            self._fingerprint = [fingerprint(folder) for folder in self._folders]
            if previous != self._fingerprint:
                self._progressed = now
                return False
        return overdue


class QuietWatch:
    """Tells processes that still print, write or compute from those that only wait."""

    def __init__(
        self, pids: Callable[[], list[int]], output: Output, folders: list[Path], *, may_be_server: bool = False
    ) -> None:
        self._pids, self._output, self._folders, self._may_be_server = pids, output, folders, may_be_server
        self._worked = self._measured = time.monotonic()
        self._written, self._cpu_seconds = self._look()

    def _look(self) -> tuple[object, float]:
        """The kernel's count of writes covers files anywhere, where there is one."""
        counts, ticks = [], 0
        for pid in self._pids():
            with suppress(OSError):
                ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:15]))
                counts += re.findall(r"^write_bytes: ([1-9]\d*)", Path(f"/proc/{pid}/io").read_text(), re.MULTILINE)
        return (counts, [fingerprint(folder) for folder in self._folders]), ticks / os.sysconf("SC_CLK_TCK")

    def is_quiet(self) -> bool:
        now, (written, cpu_seconds), output = time.monotonic(), self._look(), self._output
        if written != self._written:
            self._worked, self._written, self._may_be_server = now, written, False
        if now - self._measured >= _SERVER_QUIET_SECONDS / 2:
            if cpu_seconds - self._cpu_seconds >= _BUSY_SHARE * (now - self._measured):
                self._worked = now
            self._measured, self._cpu_seconds = now, cpu_seconds
        if not self._may_be_server:
            return now - max(self._worked, output.last_seen) >= QUIET_SECONDS
        # Beside parameter servers a worker usually waits for the chief for ever, with its GPU billing.
        # One that trains by itself prints again after about its last pause.
        expected = min(2 * output.last_pause + _SERVER_QUIET_SECONDS, QUIET_SECONDS)
        return now - self._worked >= _SERVER_QUIET_SECONDS and now - output.last_seen >= expected
