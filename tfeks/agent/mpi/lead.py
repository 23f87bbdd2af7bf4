"""In pod 0: starts mpirun once every host has connected, relays its daemons' commands, and tells the hosts the end."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable
from functools import partial

from .. import link
from ..launch import Launch
from ..link import Link, Message
from . import mpirun

# A failure of mpirun is often the echo of a rank's or a pod's, which is the one to report.
_ECHO_SECONDS = 2


class Lead:
    def __init__(self, spec: Launch, later: Callable[[Callable[[], None]], None]) -> None:
        """`later` has the main thread do a piece of work."""
        self._spec, self._later = spec, later
        self._hosts: dict[int, tuple[Link, Message]] = {}  # by pod, each with its hello
        self._shells: dict[int, Link] = {}
        self._saving: set[int] = set()  # got SIGTERM, and have ranks that still run
        self._succeeded: set[int] = set()
        self._status: int | None = None  # mpirun's
        for server, handle in (
            (link.serve(spec.address(spec.lead)[1], loopback=bool(spec.local_ports)), self._from_host),
            (link.serve_locally(spec.scratch_dir / mpirun.LEAD_SOCKET), self._from_shell),
        ):
            link.accept(server, partial(link.queue_messages, later, handle))

    def _from_host(self, source: Link, message: Message) -> None:
        kind, spec = message["type"], self._spec
        pod = next((pod for pod, (other, _) in self._hosts.items() if other is source), None)
        if pod is None:
            vacant = [each for each in range(spec.workers) if each not in self._hosts]
            if kind != "hello" or message.get("submission") != spec.submission or message.get("pod") not in vacant:
                return source.close()
            self._hosts[message["pod"]] = source, message
            if len(self._hosts) == spec.workers:
                self._start()
        elif kind == "daemon":
            self._shells[pod].send("exit", status=message["status"])
            if message["status"]:  # MPICH would wait for it for ever
                self._fail_soon()
        elif kind == "saving":
            self._saving.add(pod)
        elif kind == "succeeded":
            self._succeeded.add(pod)
            self._end_if_succeeded()
        else:  # it has stopped, or is gone
            self._saving.discard(pod)
            self._fail_soon()

    def _from_shell(self, source: Link, message: Message) -> None:
        if message["type"] == "run":
            self._shells[message["pod"]] = source
            self._hosts[message["pod"]][0].send("run", command=message["command"])

    def _start(self) -> None:
        hellos = [self._hosts[pod][1] for pod in sorted(self._hosts)]
        environment = {"SHELL": "/bin/sh", **os.environ}  # the pods' user has none, and Open MPI would warn
        if self._spec.local_ports:  # one node, so its ranks count through all the GPUs
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(filter(None, (each["gpus"] for each in hellos)))
        command = mpirun.command(self._spec, [each["socket"] for each in hellos])
        process = subprocess.Popen(command, env=environment)
        threading.Thread(target=lambda: self._later(partial(self._on_exit, process.wait())), daemon=True).start()

    def _on_exit(self, status: int) -> None:
        self._status = status
        self._end_if_succeeded()
        self._fail_soon()

    def _end_if_succeeded(self) -> None:
        if self._status == 0 and len(self._succeeded) == self._spec.workers:
            self._end(0)

    def _fail_soon(self) -> None:
        def fail() -> None:
            if not self._saving:  # or the end of mpirun would cut a last checkpoint short
                self._end(self._status or 1)

        threading.Timer(_ECHO_SECONDS, self._later, [fail]).start()

    def _end(self, status: int) -> None:
        for pod in sorted(self._hosts, reverse=True):  # pod 0's host ends this process
            self._hosts[pod][0].send("end", status=status)
