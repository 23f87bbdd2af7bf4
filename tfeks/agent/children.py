"""Starting child processes so that all their descendants can be found, killed and reaped."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from .variables import SHELLS

MARK = "TFEKS_MARK"  # inherited by descendants, which torchrun and daemons move out of the process group
_SEARCH_SECONDS = 2  # another program's `exec` may hang, on a volume that does not answer
_MAX_ENVIRONMENT = 6 << 20  # Linux allows no more
_waited_for: set[int] = set()
_children: weakref.WeakSet[Child] = weakref.WeakSet()
_starting = threading.Lock()


class Child:
    """A process in a session of its own, with both output streams in one pipe."""

    def __init__(self, command: list[str], environment: dict[str, str], cwd: Path | None = None) -> None:
        self._mark = new_mark(os.environ)
        with _starting:
            self._process = subprocess.Popen(
                command,
                env={**environment, MARK: self._mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            _waited_for.add(self._process.pid)
            _children.add(self)
        assert self._process.stdout
        self.output = self._process.stdout

    @property
    def status(self) -> int | None:
        """Negative for a signal. None until `wait` has returned."""
        return self._process.returncode

    def wait(self, timeout: float | None = None) -> int:
        status = self._process.wait(timeout)
        _waited_for.discard(self._process.pid)
        return status

    def wait_and_copy(self, copy: Callable[[int], None]) -> int:
        """`copy` reads the output. What the process left running is killed, as it would hold the pipe open."""
        copier = threading.Thread(target=copy, args=(self.output.fileno(),), daemon=True)
        copier.start()
        status = self.wait()
        self.kill()
        copier.join(2)
        return status

    def pids(self) -> list[int]:
        """The process and its descendants. Empty on macOS."""
        return marked(self._mark)

    def left_behind(self) -> list[int]:
        """Once it has exited: the processes that it started and that live on. On macOS only their group's id."""
        if not os.path.exists("/proc/self"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, 0)
                return [self._process.pid]
            return []
        found = set(self.pids())
        for path in Path("/proc").glob("[0-9]*"):  # one that has dropped its variables may still be in the session
            with suppress(OSError, ValueError):
                state, _, _, session, *_ = _stat(int(path.name))
                if int(session) == self._process.pid and state != b"Z":
                    found.add(int(path.name))
        return sorted(found)

    def kill_after(self, seconds: float) -> None:
        def expire() -> None:
            if self.status is None:
                self.kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()

    def signal(self, number: int, *, group: bool = True) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            (os.killpg if group else os.kill)(self._process.pid, number)

    def terminate(self) -> None:
        if not terminate(self._process.pid, self._mark):
            self.signal(signal.SIGTERM)

    def kill(self) -> None:
        """Returns when the descendants have died too, and so have let go of their ports and GPUs."""
        self.signal(signal.SIGKILL)
        deadline = time.monotonic() + 10
        while (survivors := marked(self._mark)) and time.monotonic() < deadline:
            for pid in survivors:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)


def kill_all() -> None:
    """Every process that this one has started, and their descendants."""
    for child in list(_children):
        if child.status is None:
            child.kill()


def terminate(top: int, mark: str) -> bool:
    """Sends SIGTERM from the top down, through shells. A script's own helpers get it only once it has exited,
    because its last checkpoint may need them, as with PyTorch's data loaders. False if `top` cannot be found.
    """

    def descend() -> None:
        while waiting:
            alive = {pid: found for pid in first if (found := _name_and_parent(pid))}
            for pid in sorted(waiting):
                name, parent = alive.get(pid, ("", 0))
                if parent not in alive or alive[parent][0] in SHELLS:
                    waiting.remove(pid)
                    if name not in ("", "tee"):  # without its `tee` a script would die of a broken pipe
                        with suppress(ProcessLookupError, PermissionError):
                            os.kill(pid, signal.SIGTERM)
            time.sleep(0.05)

    first = marked(mark)
    waiting = set(first)
    if top in first:
        threading.Thread(target=descend, daemon=True).start()
    return top in first


def new_mark(environment: Mapping[str, str]) -> str:
    """It extends the one in `environment`, so whoever looks for that finds these processes too."""
    return f"{environment.get(MARK, '')}/{os.urandom(8).hex()}"


def marked(mark: str) -> list[int]:
    """Before it says that there are none it lists the processes again, since a daemon starts by forking and exiting."""
    needle, deadline = f"{MARK}={mark}".encode(), time.monotonic() + _SEARCH_SECONDS
    seen: set[int] = set()
    # The list is empty on macOS, where the process group must do.
    while new := {int(path.name) for path in Path("/proc").glob("[0-9]*")} - seen:
        found = [pid for pid in sorted(new) if needle in _environment(pid, deadline)]
        if found or time.monotonic() > deadline:
            return found
        seen |= new
    return []


def _environment(pid: int, deadline: float) -> bytes:
    """Waits for a process that is inside `exec`: it shows no variables until its program has come from the disk."""
    with suppress(OSError, IndexError):
        while True:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                if variables := file.read(_MAX_ENVIRONMENT):  # in one read, or an `exec` could cut it short
                    return variables
            stat = _stat(pid)
            memory, code, start, end = int(stat[20]), int(stat[23]), int(stat[47]), int(stat[48])
            has_none = code and start == end  # `exec` sets the code's address after those of the variables
            if not memory or has_none or time.monotonic() > deadline:
                break
            time.sleep(0.001)
    return b""


def _stat(pid: int) -> list[bytes]:
    """The fields after the name, so index 0 is field 3 of proc_pid_stat(5)."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def _name_and_parent(pid: int) -> tuple[str, int] | None:
    """None once the process has ended. The name is its executable's, which for a shell script is the shell's."""
    try:
        parent = _stat(pid)[1]
        name = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except (OSError, IndexError):
        return None
    return "sh" if name == "busybox" else name, int(parent)


def reap_orphans() -> None:
    """PID 1 inherits every orphan. Our own children are left for their `wait`."""
    if os.getpid() != 1:
        return
    with _starting, suppress(ChildProcessError):
        while (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and dead.si_pid not in _waited_for:
            os.waitpid(dead.si_pid, 0)
