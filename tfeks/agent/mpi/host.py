"""A worker's task. It stands for the pod's ranks: their output is its output, and their failure its exit status."""

from __future__ import annotations

import os
import queue
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from .. import layout, link
from ..launch import Launch
from ..link import Link, Message
from ..outcomes import Fatal
from . import mpirun
from .lead import Lead


def main(*command: str) -> int:
    spec = Launch.load("worker")
    work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
    try:
        if not shutil.which(command[0]):
            raise Fatal(f"cannot run {command[0]!r}: there is no such program. Check training.command")
        mpirun.write_shell(spec)
        if spec.pod == 0:
            Lead(spec, work.put)
        MpiHost(spec, list(command), work.put)
        while True:
            with suppress(queue.Empty):
                work.get(timeout=0.2)()  # another thread may take a signal, whose handler then waits for this one
    except Fatal as fatal:
        Path(os.environ["TFEKS_FATAL_FILE"]).write_text(fatal.reason)
        return 1


class MpiHost:
    def __init__(self, spec: Launch, command: list[str], later: Callable[[Callable[[], None]], None]) -> None:
        self._spec, self._command, self._later = spec, command, later
        self._running: set[Link] = set()  # each rank's connection
        self._left = spec.processes  # ranks that have yet to succeed
        self._stopping = self._dismissed = False
        path = spec.scratch_dir / "mpi-host.socket"
        link.accept(link.serve_locally(path), lambda connection: later(partial(self._admit, connection)))
        self._lead = link.dial(spec.address(spec.lead), spec.address(spec.tasks[0])[0])
        self._lead.listen(lambda _, message: later(partial(self._from_lead, message)))
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        self._lead.send("hello", submission=spec.submission, pod=spec.pod, socket=str(path), gpus=gpus)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda number, _: later(partial(self._forward, number)))

    def _admit(self, connection: socket.socket) -> None:
        with suppress(OSError):  # mpirun may have killed it already
            socket.send_fds(connection, [b"."], [1])
        rank = link.queue_messages(self._later, self._from_rank, connection)
        if not self._stopping:
            self._running.add(rank)
            rank.send("start", command=self._command, environment=dict(os.environ), folder=os.getcwd())

    def _from_rank(self, rank: Link, message: Message) -> None:
        """A rank reports before it exits, as mpirun answers an exit by killing the others."""
        if rank not in self._running:
            return
        self._running.remove(rank)
        if message.get("joined"):
            (self._spec.scratch_dir / layout.MPI_JOINED_FILE).touch()
        if self._stopping:
            self._report_stop()
        elif message["type"] == "exit":
            if message["status"]:
                _leave(message["status"])
            self._left -= 1
            if not self._left:
                self._lead.send("succeeded")
            rank.close()

    def _from_lead(self, message: Message) -> None:
        if message["type"] == "run":
            threading.Thread(target=self._run_daemon, args=(message["command"],), daemon=True).start()
        elif message.get("status") == 0 or self._spec.pod == 0:
            _leave(message.get("status", 1))
        else:  # another pod's failure is that pod's to report, and the launcher ends this process with the attempt
            self._dismissed = True
            if self._stopping:
                self._report_stop()

    def _run_daemon(self, command: str) -> None:
        self._lead.send("daemon", status=subprocess.run(["sh", "-c", command]).returncode)

    def _forward(self, number: int) -> None:
        for rank in self._running:
            rank.send("signal", number=number)
        if number == signal.SIGTERM and not self._stopping:
            self._stopping = True
            self._lead.send("saving")
            self._report_stop()

    def _report_stop(self) -> None:
        """The daemon stays until the lead has answered, so that other pods' ranks can finish saving."""
        if not self._running:
            if self._dismissed:
                _leave(1)
            self._lead.send("stopped")


def _leave(status: int) -> NoReturn:
    """By the same signal, if one ended the rank: the launcher tells a kill from a crash."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 1)
