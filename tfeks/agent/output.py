"""A task's output on its way to the volume and the container's log, in constant memory, without secrets."""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .masking import Redactor

_TAIL_BYTES = 2500  # a termination message holds 4096
_SYNC_SECONDS = 2
_BURST_SECONDS = 0.05
_stdout = threading.Lock()


def say(message: str) -> None:
    _write_stdout(f"tfeks: {message}\n".encode(errors="replace"))


def _write_stdout(data: bytes) -> None:
    with _stdout, suppress(OSError):  # nobody may be reading any more
        while data:
            data = data[os.write(1, data) :]


def tail_text(data: bytes) -> str:
    return data[-_TAIL_BYTES:].decode(errors="replace").strip()


class Output:
    def __init__(
        self, task: str, run_dir: Path, secrets: list[bytes], watch: Callable[[bytes], None] | None = None
    ) -> None:
        """`watch` gets each piece of the output, after the end of what came before."""
        self._watch = watch
        self._path = run_dir / "logs" / f"{task}.log"
        self._prefix = f"[{task}] ".encode()
        self._redactor = Redactor(secrets)
        self._tail = b""
        self._at_line_start = True
        self.last_seen = time.monotonic()
        self.last_pause = 0.0  # between the last two bursts of output

    @property
    def tail(self) -> str:
        return tail_text(self._tail)

    def copy(self, pipe: int, heading: str) -> None:
        """Reads `pipe` to its end. A full or failing volume loses log lines, but never blocks the script."""
        log = -1
        try:
            log = self._open()
            os.write(log, f"tfeks: {heading}\n".encode())
        except OSError as error:
            say(f"cannot write {self._path}: {error.strerror}")
        sync_at: float | None = time.monotonic() + _SYNC_SECONDS
        while True:
            if select.select([pipe], [], [], None if sync_at is None else _SYNC_SECONDS)[0]:
                data = os.read(pipe, 1 << 16)
                pause, self.last_seen = time.monotonic() - self.last_seen, time.monotonic()
                if pause > _BURST_SECONDS and self._tail:
                    self.last_pause = pause
                self._emit(log, self._redactor.feed(data, last=not data))
                if not data:
                    break
                sync_at = sync_at or self.last_seen + _SYNC_SECONDS
            if sync_at and time.monotonic() >= sync_at:
                sync_at, log = None, self._restored(log)
                with suppress(OSError):
                    os.fsync(log)  # NFS would keep the lines from `tfeks logs` for half a minute
        if not self._at_line_start:
            self._emit(log, b"\n")
        with suppress(OSError):
            os.close(self._restored(log))

    def _open(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)

    def _restored(self, log: int) -> int:
        """If the script has deleted the log, writes it again from the file that is still open."""
        with suppress(OSError):
            if log >= 0 and not self._path.exists():
                deleted, log, offset = log, self._open(), 0
                with open(deleted, "rb"):  # closes it
                    while block := os.pread(deleted, 1 << 16, offset):
                        offset += os.write(log, block)
        return log

    def note(self, message: str) -> None:
        """A line of the launcher's own, once the task's output has ended."""
        say(message)
        with suppress(OSError), self._path.open("a") as log:
            log.write(f"tfeks: {message}\n")

    def _emit(self, log: int, data: bytes) -> None:
        if not data:
            return
        before, self._tail = self._tail, (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        with suppress(OSError):
            os.write(log, data)
        body = data[:-1].replace(b"\n", b"\n" + self._prefix) + data[-1:]
        _write_stdout(self._prefix + body if self._at_line_start else body)
        self._at_line_start = data.endswith(b"\n")
        if self._watch:
            self._watch(before + data)
