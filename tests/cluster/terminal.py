"""Runs a command on a terminal, and answers its questions as a person would."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

_CURSOR_QUERY = b"\x1b[6n"


def run(command: str, answers: dict[str, str], cwd: Path, env: dict[str, str], *, raw: bool = False) -> tuple[int, str]:
    """`answers` has what to type after each prompt, which is a pattern. Returns the exit status and plain output."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 200, 200, 0, 0))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    shown, pending = b"", dict(answers)
    with subprocess.Popen(["setsid", "--ctty", "sh", "-c", command], cwd=cwd, env=env, **streams) as process:
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal with EIO
            while chunk := terminal.read(65536):
                shown += chunk
                terminal.write(b"\x1b[200;200R" * chunk.count(_CURSOR_QUERY))
                for prompt in [each for each in pending if re.search(each, _plain(shown))]:
                    terminal.write(f"{pending.pop(prompt)}\r".encode())
    return process.returncode, shown.decode() if raw else _plain(shown)


def _plain(output: bytes) -> str:
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", output.decode(errors="replace"))
