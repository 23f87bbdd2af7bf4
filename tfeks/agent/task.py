"""One running task: the user's command, its output, and how it ended."""

from __future__ import annotations

import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..strategies.base import role
from . import layout
from .children import Child
from .launch import Launch, own_command
from .masking import Redactor
from .output import Output
from .state import Fatal
from .variables import expand, expand_command
from .workspace import Workspace

_KILLED = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGKILL)  # the last is a shell's report of the first


class Exit(NamedTuple):
    task: str
    status: int
    out_of_memory: bool
    output: str
    fatal: str  # what the task wrote to TFEKS_FATAL_FILE: why no retry can help

    @property
    def killed(self) -> bool:
        """By someone else, rather than by its own doing."""
        return self.status in _KILLED and not self.out_of_memory

    @property
    def reason(self) -> str:
        if self.out_of_memory:
            return f"{self.task} ran out of memory (OOMKilled); raise its resources.limits.memory"
        if self.status < 0:
            name = next((known.name for known in signal.Signals if known == -self.status), -self.status)
            return f"{self.task} was killed by {name}"
        return f"{self.task} exited with status {self.status}"


class Task:
    def __init__(
        self, spec: Launch, name: str, attempt: int, place: Workspace, report: Callable[[Exit, float], None]
    ) -> None:
        """`report` gets the exit and its age in seconds, since two nodes share no clock."""
        self.name = name
        self._secrets = spec.secret_values
        self.output = Output(name, spec.run_dir, self._secrets)
        self._report = report
        self._stopping = False
        self._oom_kills = _oom_kills()
        self._fatal_file = spec.scratch_dir / f"{name}.fatal"
        self._fatal_file.unlink(missing_ok=True)
        command, environment = _command_and_environment(spec, name, place)
        own = {key: value for key, value in environment.items() if os.environ.get(key) != value}
        (spec.scratch_dir / f"{name}{layout.SHELL_FILE}").write_text(json.dumps([str(place.directory or ""), own]))
        if spec.strategy.under_mpirun:
            command = own_command("mpi-host", *command)
        try:
            self._child = Child(command, environment | {"TFEKS_FATAL_FILE": str(self._fatal_file)}, place.directory)
        except OSError as error:
            raise Fatal(f"{name} cannot run {command[0]!r}: {error.strerror}. Check training.command") from None
        copying = (self._child.output.fileno(), f"attempt {attempt}")
        self._copier = threading.Thread(target=self.output.copy, args=copying, daemon=True)
        self._waiter = threading.Thread(target=self._wait, daemon=True)
        self._copier.start()
        self._waiter.start()

    def _wait(self) -> None:
        status, ended = self._child.wait(), time.monotonic()
        if self._stopping:
            return
        self._child.kill()  # what it left behind would hold its port, its GPU and the pipe
        self._copier.join(2)
        out_of_memory = status != 0 and _oom_kills() > self._oom_kills
        written = self._fatal_file.read_bytes() if self._fatal_file.exists() else b""
        fatal = Redactor(self._secrets).feed(written, last=True)[:2000].decode(errors="replace").strip()
        self._report(Exit(self.name, status, out_of_memory, self.output.tail, fatal), time.monotonic() - ended)

    @property
    def running(self) -> bool:
        return self._child.status is None

    def pids(self) -> list[int]:
        return self._child.pids()

    def flush(self) -> None:
        """If the process has ended, returns once that has been reported."""
        if self._child.status is not None:
            self._waiter.join()

    def forward(self, number: int) -> None:
        if self._child.status is None:
            self._child.signal(number, group=False)

    def terminate(self) -> None:
        """From here on an exit is not reported: status 0 after SIGTERM is no success."""
        self._stopping = True
        if self._child.status is None:
            self._child.terminate()

    def wait(self, timeout: float) -> None:
        """Waits for the end of the output, which outlasts a wrapping shell's own exit."""
        self._copier.join(max(timeout, 0))

    def kill(self) -> None:
        if self._child.output.closed:
            return
        already_gone = self._child.status is not None and not self._stopping
        self._stopping = True
        if not already_gone:  # its process id may be someone else's by now
            self._child.kill()
        self._waiter.join()
        self._copier.join(2)
        if not self._copier.is_alive():
            self._child.output.close()


def _command_and_environment(spec: Launch, name: str, place: Workspace) -> tuple[list[str], dict[str, str]]:
    variables = spec.variables(name)
    hyperparameters = expand(spec.settings["hyperparameters"], variables)
    if hyperparameters != spec.settings["hyperparameters"]:
        path = spec.scratch_dir / f"{name}.hyperparameters.json"
        path.write_text(json.dumps(hyperparameters))
        variables["TFEKS_HYPERPARAMETERS"] = str(path)
    typed = {key: place.environment[key] for key in spec.settings["env"]}
    command = expand_command(spec.settings["commands"][role(name)], variables)
    return command, {**place.environment, **expand(typed, variables), **variables}


def _oom_kills() -> int:
    """The container's count of OOM kills, under cgroup v2 or v1."""
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        with suppress(OSError):
            if match := re.search(r"^oom_kill (\d+)", Path(path).read_text(), re.MULTILINE):
                return int(match[1])
    return 0
