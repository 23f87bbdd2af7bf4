"""What EFS bills for reads and writes under Elastic throughput, at the prices of us-east-1."""

from __future__ import annotations

import re
import threading
from contextlib import suppress
from pathlib import Path

READ_USD, WRITE_USD = 0.03, 0.06  # a GB
GB = 10**9
_LEAST_DATA, _METADATA = 32 * 1024, 4 * 1024  # what an operation counts as
_CHANGING = ("SETATTR", "REMOVE", "RENAME", "LINK", "SYMLINK", "CREATE", "COMMIT")
_FREE = ("NULL", "SEQUENCE", "RENEW")  # they only keep the connection
MOUNTSTATS = Path("/proc/self/mountstats")


def metered_file(size: int) -> int:
    """To open, read and close it."""
    return max(size, _LEAST_DATA) + 2 * _METADATA


def usd(read_gb: float, written_gb: float = 0) -> float:
    return read_gb * READ_USD + written_gb * WRITE_USD


def metered(mountstats: str, mount: str) -> tuple[int, int]:
    """The bytes read and written through an NFS mount, at most. Linux has only sums, so none is taken to be large."""
    sections = re.findall(
        rf"(?m)^device .* mounted on {re.escape(mount)} with fstype nfs.*((?:\n(?!device ).*)*)", mountstats
    )
    read = written = 0
    # Operations, transmissions, timeouts, bytes sent, bytes received.
    for name, count, sent, received in re.findall(
        r"(?m)^\s*([A-Z_]+): (\d+) \d+ \d+ (\d+) (\d+)", "".join(sections[-1:])
    ):
        if name == "READ":
            read += int(received) + int(count) * _LEAST_DATA
        elif name == "WRITE":
            written += int(sent) + int(count) * _LEAST_DATA
        elif name in _CHANGING:
            written += int(count) * _METADATA
        elif name not in _FREE:
            read += int(count) * _METADATA
    return read, written


class Meter:
    """Of a pod. The kernel counts what reaches the server, from any program, and nothing that its cache answers."""

    def __init__(self, mount: Path | None) -> None:
        self._mount, self._lock, self._taken = mount, threading.Lock(), (0, 0)
        self.take()

    def take(self) -> tuple[float, float]:
        """The GB read and written since the last call."""
        with self._lock, suppress(OSError):
            if self._mount:
                before, self._taken = self._taken, metered(MOUNTSTATS.read_text(errors="replace"), str(self._mount))
                return max(self._taken[0] - before[0], 0) / GB, max(self._taken[1] - before[1], 0) / GB
        return 0, 0
