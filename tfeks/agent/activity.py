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

from .task import Task

_ENTRIES_PER_FOLDER = 200
_ENTRIES = 1000
_CONVENTIONAL = ("metrics.jsonl", "checkpoints", "model", "tensorboard")
_OURS = re.compile(r"logs/(chief|ps|worker|evaluator)-\d+\.log|run\.json|\.run\.json\.partial")
QUIET_SECONDS = 60
_SERVER_QUIET_SECONDS = 1


def fingerprint(root: Path) -> int:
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
    return zlib.crc32(ascii(sorted(seen)).encode())  # the same in every process


class StallWatch:
    """Looks at the directory only while the lead is silent, and then ten times in a timeout."""

    def __init__(self, run_dir: Path, timeout: float, last_output: Callable[[], float]) -> None:
        self._run_dir, self._timeout, self._last_output = run_dir, timeout, last_output
        self._progressed = self._looked = time.monotonic()
        self._fingerprint: int | None = None

    def stalled(self) -> bool:
        now = time.monotonic()
        self._progressed = max(self._progressed, self._last_output())
        overdue = now - self._progressed >= self._timeout
        if overdue or now - max(self._progressed, self._looked) >= self._timeout / 10:
            previous, self._fingerprint, self._looked = self._fingerprint, fingerprint(self._run_dir), now
            if previous != self._fingerprint:
                self._progressed = now
                return False
        return overdue


class QuietWatch:
    """Tells a worker that still prints or writes from one that only waits, once the lead has finished."""

    def __init__(self, task: Task, folders: list[Path], *, may_be_server: bool) -> None:
        self._task, self._folders, self._may_be_server = task, folders, may_be_server
        self._wrote, self._written = time.monotonic(), self._writes()

    def _writes(self) -> object:
        """The kernel's count covers files anywhere, where there is one."""
        counts = []
        for pid in self._task.pids():
            with suppress(OSError):
                counts += re.findall(r"^write_bytes: ([1-9]\d*)", Path(f"/proc/{pid}/io").read_text(), re.MULTILINE)
        return counts, [fingerprint(folder) for folder in self._folders]

    def is_quiet(self) -> bool:
        now, written, output = time.monotonic(), self._writes(), self._task.output
        if written != self._written:
            self._wrote, self._written, self._may_be_server = now, written, False
        if not self._may_be_server:
            return now - max(self._wrote, output.last_seen) >= QUIET_SECONDS
        # Beside parameter servers a worker usually waits for the chief for ever, with its GPU billing.
        # One that trains by itself prints again after about its last pause.
        expected = min(2 * output.last_pause + _SERVER_QUIET_SECONDS, QUIET_SECONDS)
        return now - self._wrote >= _SERVER_QUIET_SECONDS and now - output.last_seen >= expected
