"""Under `tfeks run`, where backends/local/loopback.py cannot work: binds the process's servers to loopback itself."""

from __future__ import annotations

import functools
import os
import stat
import sys
import time
from contextlib import suppress

import tfeks_imports

_PAUSE_SECONDS = 0.05
_IP_BOUND_IF, _IPV6_BOUND_IF = 25, 125  # macOS


def install() -> None:
    for framework in ("tensorflow", "torch", "jax", "mpi4py"):
        tfeks_imports.after(framework, lambda _: _start())


@functools.cache
def _start() -> None:
    import threading

    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    while True:
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    _confine(descriptor)
        time.sleep(_PAUSE_SECONDS)


def _confine(descriptor: int) -> None:
    import socket

    was_blocking = os.get_blocking(descriptor)
    with socket.socket(fileno=os.dup(descriptor)) as server:
        if server.gettimeout():  # the script's default timeout has just made it non-blocking
            os.set_blocking(descriptor, was_blocking)
        if server.family == socket.AF_UNIX or server.type != socket.SOCK_STREAM:
            return
        host, port, *_ = server.getsockname()
        if port and host in ("0.0.0.0", "::"):  # a connection has one address
            if sys.platform == "darwin":
                six = server.family == socket.AF_INET6
                level, option = (socket.IPPROTO_IPV6, _IPV6_BOUND_IF) if six else (socket.IPPROTO_IP, _IP_BOUND_IF)
                server.setsockopt(level, option, socket.if_nametoindex("lo0"))
            else:
                server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
