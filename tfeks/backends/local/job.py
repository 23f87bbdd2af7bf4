"""Does for local processes what the Job controller and the kubelet do for pods."""

import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...agent import layout
from ...agent.children import Child
from ...manifests import Manifest
from .loopback import FALLBACK_VARIABLE, Confinement
from .noise import NoiseFilter
from .pods import Container

_GRACE_SECONDS = 30
_LINE_BYTES = 1 << 16
_LOST = (layout.TERMINATED, -signal.SIGKILL, -signal.SIGTERM)


class LocalJob:
    def __init__(
        self, job: Manifest, containers: list[Container], confinement: Confinement, output: Callable[[bytes], object]
    ) -> None:
        self._confinement = confinement
        self._output = output
        self._spec = job["spec"]
        self._containers = containers
        self._running: dict[int, tuple[Child, threading.Thread]] = {}
        self._ended: queue.SimpleQueue[tuple[int, int]] = queue.SimpleQueue()

    def run(self) -> str | None:
        """Returns why the Job failed, or None. No process outlives this, however it ends."""
        try:
            for number in range(len(self._containers)):
                self._start(number)
            return self._supervise()
        finally:
            with _uninterrupted(self._kill_all):
                for sidecars in (False, True):  # a chief's last checkpoint needs the parameter servers
                    self._stop([n for n in self._running if self._containers[n].sidecar == sidecars])

    def _supervise(self) -> str | None:
        needed = {0} if "successPolicy" in self._spec else set(range(self._spec["completions"]))
        crashes, deadline = 0, time.monotonic() + self._spec["activeDeadlineSeconds"] + _GRACE_SECONDS
        while needed:
            try:
                number, status = self._ended.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return "the run went past its deadline, and its launcher did not end it: that is frozen"
            container = self._containers[number]
            self._stop([number])
            if status == layout.FATAL:
                return container.message.read_text(encoding="utf-8", errors="replace")
            if status == 0 and not container.sidecar:
                needed.discard(container.pod)
                continue
            if status not in _LOST and status != 0:  # a lost launcher stands for an evicted pod
                crashes += 1
                if crashes > self._spec["backoffLimit"]:
                    return f"the launcher of pod {container.pod} exited with status {status}"
            self._output(f"tfeks: replacing a launcher of pod {container.pod}\n".encode())
            self._start(number)
        return None

    def _start(self, number: int) -> None:
        container = self._containers[number]
        environment = container.environment | ({} if self._confinement.works else {FALLBACK_VARIABLE: "1"})
        child = self._confinement.call(lambda: Child(container.command, environment, container.workdir))
        relay = threading.Thread(target=_relay, args=(child, self._output), daemon=True)
        self._running[number] = child, relay
        relay.start()
        threading.Thread(target=lambda: self._ended.put((number, child.wait())), daemon=True).start()

    def _stop(self, numbers: list[int]) -> None:
        for number in numbers:
            if self._running[number][0].status is None:
                self._running[number][0].signal(signal.SIGTERM, group=False)
                self._running[number][0].signal(signal.SIGCONT, group=False)
        for number in numbers:
            child, relay = self._running[number]
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
            child.kill()
            relay.join(2)
            del self._running[number]

    def _kill_all(self) -> None:
        for child, _ in list(self._running.values()):
            child.kill()


def _relay(child: Child, output: Callable[[bytes], object]) -> None:
    """Whole lines where possible, so that the roles' output does not mix. A progress bar ends with \\r."""
    pending, noise = b"", NoiseFilter()
    with child.output:
        while data := os.read(child.output.fileno(), _LINE_BYTES):
            pending += data
            end = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1 or len(pending) * (len(pending) >= _LINE_BYTES)
            lines, pending = pending[:end], pending[end:]
            with suppress(OSError):
                output(b"".join(line for line in lines.splitlines(keepends=True) if noise.keeps(line)))


@contextmanager
def _uninterrupted(hurry: Callable[[], None]) -> Iterator[None]:
    """A second Ctrl-C must speed the clean-up up, not cut it short."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) * (threading.current_thread() is threading.main_thread())
    before = [signal.signal(number, lambda *_: hurry()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
