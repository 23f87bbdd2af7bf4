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

from ...strategies.base import role
from .. import layout
from ..children import Child
from ..launch import Launch, mounted, own_command
from ..masking import Redactor
from ..outcomes import Exit, Fatal
from ..output import Output
from ..variables import NO_PIPEFAIL, expand, expand_command, with_pipefail
from . import efa, left_out
from .activity import QuietWatch
from .workspace import Workspace

_MOST_FACTS = 1000  # to bound a message
_LAST_BYTES = 16 * 1024
_LEFTOVER_SECONDS = 1  # helpers that end with their script need a moment


class Task:
    def __init__(
        self, spec: Launch, name: str, attempt: int, place: Workspace, report: Callable[[Exit, float], None]
    ) -> None:
        """`report` gets the exit and its age in seconds, since two nodes share no clock."""
        self.name, self._spec = name, spec
        self._work_dir, directory = place.folders.of(spec.folder_owner(name)).root, place.folders.directory(name)
        self._directory = directory
        self._secrets = spec.secret_values
        self.output = Output(name, spec.run_dir, self._secrets, self._require_efa if spec.efa else None)
        self._report = report
        self._stopping = self._lingering = False
        self._oom_kills = _oom_kills()
        self._fatal_file, self._facts_file = (spec.scratch_dir / f"{name}.{kind}" for kind in ("fatal", "facts"))
        self._fatal_file.unlink(missing_ok=True)
        self._facts_file.write_bytes(b"")
        command, environment = _command_and_environment(spec, name, place)
        own = {key: value for key, value in environment.items() if os.environ.get(key) != value}
        (spec.scratch_dir / f"{name}{layout.SHELL_FILE}").write_text(json.dumps([str(directory or ""), own]))
        if spec.strategy.under_mpirun:
            command = own_command("mpi-host", *command)
        environment["TFEKS_FATAL_FILE"] = str(self._fatal_file)
        if spec.gpus and spec.container == "worker":
            environment[layout.GPU_CHECK_VARIABLE] = str(spec.scratch_dir / layout.GPU_CHECK_FILE)
        if spec.group[1:]:
            environment[layout.FACTS_VARIABLE] = str(self._facts_file)
        try:
            self._child = Child(command, environment, directory)
        except OSError as error:
            raise Fatal(f"{name} cannot run {command[0]!r}: {error.strerror}. Check training.command") from None
        copying = (self._child.output.fileno(), f"attempt {attempt}")
        self._copier = threading.Thread(target=self.output.copy, args=copying, daemon=True)
        self._waiter = threading.Thread(target=self._wait, daemon=True)
        self._copier.start()
        self._waiter.start()

    def _require_efa(self, output: bytes) -> None:
        if (
            "NCCL_NET" not in self._spec.settings["env"]
            and not self._fatal_file.exists()
            and (why := efa.failure(output))
        ):
            self._fatal_file.write_text(why)
            if self._child.status is None:
                self._child.signal(signal.SIGKILL)

    def _wait(self) -> None:
        status, ended = self._child.wait(), time.monotonic()
        cut_off = ""
        if status == 0 and not self._stopping and not self._fatal_file.exists() and self._child.left_behind():
            cut_off, ended = self._wait_for_leftovers(), time.monotonic()
        if self._stopping:
            return
        self._child.kill()  # what it left behind would hold its port, its GPU and the pipe
        self._copier.join(2)
        out_of_memory = status != 0 and _oom_kills() > self._oom_kills
        written = self._fatal_file.read_bytes() if self._fatal_file.exists() else b""
        fatal = Redactor(self._secrets).feed(written, last=True)[:2000].decode(errors="replace").strip()
        result = Exit(self.name, status, out_of_memory, self.output.tail, fatal or cut_off)
        if 0 < status < 128 and not (out_of_memory or fatal) and (missed := self._missed_file()):
            result = (
                result._replace(fatal=missed.message) if missed.certain else result._replace(suspicion=missed.message)
            )
        self._report(result, time.monotonic() - ended)

    def _missed_file(self) -> left_out.Missed | None:
        """From the log, since torchrun's report alone can fill the output's tail."""
        with suppress(OSError, ValueError), (self._spec.run_dir / "logs" / f"{self.name}.log").open("rb") as log:
            paths = json.loads((mounted(layout.ORIGIN) / layout.LEFT_OUT_FILE).read_bytes())
            log.seek(max(log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
            output = log.read().decode(errors="replace").rpartition("tfeks: attempt ")[2]
            return left_out.missed(output, paths, str(self._directory))
        return None

    def _wait_for_leftovers(self) -> str:
        """A process that the script started, such as a saver, may finish. Returns why the run has failed, if it has."""
        self._lingering, began, limit = True, time.monotonic(), self._spec.finish_timeout
        folders = [self._work_dir, *[self._spec.run_dir] * (self._spec.workers == 1)]  # not where others write too
        watch, told = QuietWatch(self.pids, self.output, folders), False
        while not self._stopping and self._child.left_behind() and not watch.is_quiet():
            waited = time.monotonic() - began
            if waited >= limit:
                cause = f"a process that it started was still at work at timeouts.finish ({limit} s) after its exit"
                if self._spec.success_policy != "Lead":
                    return f"{cause}. Have the script wait for that process or end it, or raise the limit"
                self.output.note(f"{self.name}: {cause}, and was killed")
                break
            if waited >= _LEFTOVER_SECONDS and not told:
                told = True
                self.output.note(f"{self.name} has exited; waiting for the processes that it started")
            time.sleep(min(max(waited / 10, 0.02), 1))
        return ""

    def watch_for_quiet(self, *, may_be_server: bool) -> QuietWatch:
        folders = [self._spec.run_dir, self._work_dir]
        return QuietWatch(self.pids, self.output, folders, may_be_server=may_be_server)

    @property
    def running(self) -> bool:
        """Also while only the processes that it started are."""
        return self._waiter.is_alive() and (self._child.status is None or self._lingering)

    def pids(self) -> list[int]:
        return self._child.left_behind() if self._lingering else self._child.pids()

    def facts(self) -> list[str]:
        """What its processes have noted. Ports come last, as there can be any number of them."""
        with suppress(FileNotFoundError):  # a script may empty /tmp
            lines = self._facts_file.read_text(errors="replace").split("\n")[:-1]
            return sorted(dict.fromkeys(filter(None, lines)), key=lambda fact: fact[-1].isdigit())[:_MOST_FACTS]
        return []

    def flush(self) -> None:
        """If the process has ended, returns once that has been reported."""
        while self._child.status is not None and self._waiter.is_alive() and not self._lingering:
            self._waiter.join(0.05)

    def forward(self, number: int) -> None:
        if self._child.status is None:
            self._child.signal(number, group=False)

    def terminate(self) -> None:
        """From here on an exit is not reported: status 0 after SIGTERM is no success."""
        self._stopping = True
        if self._child.status is None:
            self._child.terminate()
        elif self.running:
            self._child.signal(signal.SIGTERM)

    def wait(self, timeout: float) -> None:
        """Waits for the end of the output, which outlasts a wrapping shell's own exit."""
        self._copier.join(max(timeout, 0))

    def kill(self) -> None:
        if self._child.output.closed:
            return
        already_gone = self._child.status is not None and not self._stopping and not self.running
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
    environment = {**place.environment, **place.folders.variables(name), **expand(typed, variables), **variables}
    command = with_pipefail(expand_command(spec.settings["commands"][role(name)], variables), environment.get("PATH"))
    if command is None:
        raise Fatal(f"training.command {NO_PIPEFAIL}")
    return command, environment


def _oom_kills() -> int:
    """The container's count of OOM kills, under cgroup v2 or v1."""
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        with suppress(OSError):
            if match := re.search(r"^oom_kill (\d+)", Path(path).read_text(), re.MULTILINE):
                return int(match[1])
    return 0
