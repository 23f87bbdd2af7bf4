"""Run directories made up on the spot, and the pod-side server as a local process on pipes."""

import io
import json
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tfeks.agent.volume.copying import write_files
from tfeks.agent.volume.wire import Disconnected, Wire
from tfeks.backends.files import copy
from tfeks.backends.kubernetes import transfer


def store_run(data, run, /, files=(), code=None, **record):
    files = {"run.json": json.dumps({"format": 1, "status": "succeeded"} | record), **dict(files)}
    folder = write(data / "runs" / run, {name: text.encode() for name, text in files.items()})
    if code:
        with tarfile.open(folder / "source.tar.gz", "w:gz") as archive:
            for name, content in code.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return folder


def write(root: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def files_in(root: Path) -> dict[str, bytes]:
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def copied(items, target) -> list[str]:
    """Copies into a folder or a volume, and returns what is said about it."""
    events = []
    copy("Copy", items, partial(write_files, root=target) if isinstance(target, Path) else target.write, events.append)
    return [event.message for event in events if not event.copied]


@contextmanager
def server(data: Path, idle_seconds=60):
    """Yields the process, and a wire to it."""
    arguments = [transfer.BOOTSTRAP, data, data.parent / "lock", str(idle_seconds)]
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", *arguments]  # -S: the standard library alone

    def send(content):
        try:
            while content:
                content = content[os.write(process.stdin.fileno(), content) :]
        except BrokenPipeError:
            raise Disconnected("broken pipe") from None

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        send(transfer.server_source())
        yield process, Wire(process.stdout.read, send)
