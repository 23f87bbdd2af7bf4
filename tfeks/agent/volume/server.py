"""The transfer pod's process: calls the methods of `Folder` that standard input asks for."""

import fcntl
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .folder import Folder
from .versions import datasets_in
from .wire import BLOCK, Disconnected, Wire


def main(data: str, lock: str, idle_seconds: str) -> None:
    def read(size: int) -> bytes:
        signal.alarm(int(idle_seconds))
        return sys.stdin.buffer.read(size)

    def write(content: bytes) -> None:
        signal.alarm(int(idle_seconds))
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()

    # A client that vanishes does not close the connection. Leaving by an exception removes the partial file.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(1))
    wire, folder = Wire(read, write), Folder(Path(data), datasets_in(Path(data).with_name("datasets")))
    with open(lock, "w") as held, suppress(Disconnected, BrokenPipeError):
        fcntl.flock(held, fcntl.LOCK_SH)  # the pod lives as long as this is held
        try:
            for request in wire.receive_all():
                arguments = [wire.receive_all()] if request["method"] in ("write", "upload") else request["arguments"]
                result = getattr(folder, request["method"])(*arguments)
                wire.send_all(result if isinstance(result, Iterator) else [result])
        except Exception as error:  # standard error is not connected
            wire.send({"error": str(error) or repr(error)})
            while read(BLOCK):  # closing on a client that is still sending could lose the message
                pass
