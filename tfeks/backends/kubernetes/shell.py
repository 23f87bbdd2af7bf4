"""Runs a command in a pod, on this process's standard streams."""

import json
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from kubernetes.stream import stream

from ...agent import layout
from ...errors import Failure
from ...manifests import transfer
from ...strategies.base import index, role
from .api import Api
from .jobs import Job

_STDIN, _STDOUT, _STDERR, _RESIZE = 0, 1, 2, 4
# Takes on the task's folder and variables. The lock keeps a transfer pod alive until the command has ended.
_ENTER = f"""\
import fcntl, json, os, shutil, sys
task, folder, *command = sys.argv[1:]
if not task:
    lock = os.open({transfer.LOCK!r}, os.O_WRONLY | os.O_CREAT)
    fcntl.flock(lock, fcntl.LOCK_SH)
    os.set_inheritable(lock, True)
elif os.path.exists(task):
    folder, variables = json.load(open(task))
    os.environ.update(variables)
os.chdir(folder or ".")
command = command or [shutil.which("bash") or "sh"]
try:
    os.execvp(command[0], command)
except OSError as error:
    print(f"cannot run {{command[0]}}: {{error.strerror}}", file=sys.stderr)
    sys.exit(127)
"""


def in_task(api: Api, job: Job, task: str, command: Sequence[str]) -> int:
    running = [pod for pod in job.pods if pod["status"]["phase"] == "Running"]
    pod = next((pod for pod in running if pod["spec"]["hostname"].endswith(f"-{index(task)}")), None)
    if pod is None:
        raise Failure(f"the pod of {task} is not running. `tfeks status` says why.")
    container = "parameter-server" if role(task) == "ps" else "worker"
    file = f"{layout.SCRATCH}/tfeks-{container}/{task}{layout.SHELL_FILE}"
    return _run(api, pod["metadata"]["name"], container, [file, "", *command])


def beside_volume(api: Api, pod: str, folder: str, command: Sequence[str]) -> int:
    return _run(api, pod, transfer.NAME, ["", folder, *command])


def _run(api: Api, pod: str, container: str, arguments: list[str]) -> int:
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    options = {"container": container, "command": ["python3", "-I", "-c", _ENTER, *arguments], "tty": terminal}
    options |= {"stdin": True, "stdout": True, "stderr": not terminal, "binary": True}
    with closing(api.connect(stream, "exec", pod, _preload_content=False, **options)) as process, _raw(terminal):
        inputs, size = [sys.stdin.fileno()], os.terminal_size((0, 0))
        while process.is_open():
            if terminal and size != (size := os.get_terminal_size()):
                process.write_channel(_RESIZE, json.dumps({"Width": size.columns, "Height": size.lines}))
            if select.select(inputs, [], [], 0)[0]:
                with suppress(OSError):  # the command may have ended without reading
                    if data := os.read(inputs[0], 2**16):
                        process.write_stdin(data)
                    else:
                        inputs.clear()
                        process.close_channel(_STDIN)
            process.update(0.02)
            _show(process)
        _show(process)  # reading one channel may have brought more of the other
        try:
            return int(process.returncode)
        except (KeyError, TypeError, ValueError):
            raise Failure(f"lost the connection to the pod {pod}.") from None


def _show(process: Any) -> None:
    for channel, output in ((_STDOUT, sys.stdout), (_STDERR, sys.stderr)):
        output.buffer.write(process.read_channel(channel))
        output.buffer.flush()


@contextmanager
def _raw(terminal: bool) -> Iterator[None]:
    """Keys such as Ctrl-C go to the pod."""
    before = termios.tcgetattr(sys.stdin) if terminal else None
    try:
        if before:
            tty.setraw(sys.stdin)
        yield
    finally:
        if before:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
