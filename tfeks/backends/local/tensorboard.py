"""TensorBoard over local runs, from an environment of its own."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...catalog import versions
from ...errors import Failure
from ...manifests import tensorboard
from ...text import line
from ..base import OnProgress
from . import environment
from .recipes import Recipe

RECIPE = Recipe((f"tensorboard=={versions.CURRENT_TENSORBOARD}",), (">=3.10",))
# It ends with its standard input, so it does not outlive even a command that is killed.
_SERVER = """\
import sys
from tensorboard import program
board = program.TensorBoard()
board.configure(sys.argv)
print(board.launch(), flush=True)
sys.stdin.read()
"""


@contextmanager
def serve(data: Path, folders: str, port: int | None, progress: OnProgress) -> Iterator[str]:
    python = environment.built(RECIPE, progress)
    command = [
        str(python),
        "-I",
        "-c",
        _SERVER,
        *tensorboard.on_loopback(folders),
        *[f"--port={port}"] * (port is not None),
    ]
    data.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, cwd=data, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            if not (address := process.stdout.readline().decode().strip()):
                log.seek(0)
                raise Failure(line(f"TensorBoard cannot start: {''.join(log.readlines()[-1:])}"))
            yield address
        finally:
            process.kill()
