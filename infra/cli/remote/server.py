"""Answers requests about the volume, on standard input and output, in the short-lived pod."""

from __future__ import annotations

import fcntl
import signal
import sys
from contextlib import suppress
from pathlib import Path

from . import records, trees
from .wire import BLOCK, Lost, Message, Refused, Wire


def main(data: str, lock: str, idle_seconds: str) -> None:
    def read(size: int) -> bytes:
        signal.alarm(int(idle_seconds))
        return sys.stdin.buffer.read(size)

    def write(content: bytes) -> None:
        signal.alarm(int(idle_seconds))
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()

    # A laptop that vanishes closes nothing. Leaving by an exception removes the partial file.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("nothing was asked or read for too long"))
    wire = Wire(read, write)
    with open(lock, "w") as held, suppress(Lost):
        fcntl.flock(held, fcntl.LOCK_SH)  # the pod lives as long as this is held
        try:
            while True:
                _answer(wire, Path(data), wire.message())
        except (Refused, OSError) as error:
            wire.send({"error": str(error)})
            while read(BLOCK):  # closing on a client that is still sending could lose the message
                pass


def _answer(wire: Wire, data: Path, request: Message) -> None:
    operation = request["operation"]
    if operation == "ids":
        wire.send({"ids": records.run_ids(data)})
    elif operation == "runs":
        for run in request["runs"]:
            wire.send(records.read_run(data, run))
    elif operation == "tasks":
        wire.send({"tasks": records.tasks(data, request["run"])})
    elif operation == "log":
        wire.send(records.read_log(data, request["run"], request["task"], request["offset"]))
    elif operation == "kind":
        path = data / request["path"]
        wire.send({"kind": "folder" if path.is_dir() else "file" if path.exists() else None})
    elif operation == "upload":
        trees.receive(wire, data, trees.Tally())
        wire.send({"end": True})
    elif operation == "fetch":
        trees.send(wire, {name: data / path for name, path in request["sources"].items()}, trees.Tally())
    else:
        raise Refused(f"unknown operation {operation}")
