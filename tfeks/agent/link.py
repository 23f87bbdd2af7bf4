"""The connection between a launcher and its run's coordinator: JSON, a message to a line."""

from __future__ import annotations

import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

Message = dict[str, Any]
_MAX_LINE = 1 << 16
# A node that vanishes closes no connection. These notice it in about half a minute.
_KEEPALIVE = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._sending = threading.Lock()
        connection.settimeout(None)
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                with suppress(AttributeError, OSError):  # macOS lacks some
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def listen(self, deliver: Callable[[Link, Message], None]) -> None:
        """Delivers each message from a thread, and a `closed` message last."""

        def read() -> None:
            with suppress(OSError, ValueError), self._socket, self._socket.makefile("rb") as lines:
                while isinstance(message := json.loads(lines.readline(_MAX_LINE)), dict) and "type" in message:
                    deliver(self, message)
            deliver(self, {"type": "closed"})

        threading.Thread(target=read, daemon=True).start()

    def send(self, kind: str, **fields: Any) -> None:
        with self._sending, suppress(OSError):  # the reader reports the loss
            self._socket.sendall(json.dumps({"type": kind, **fields}).encode() + b"\n")

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def serve(port: int, *, loopback: bool) -> socket.socket:
    if not loopback and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
    return socket.create_server(("127.0.0.1" if loopback else "", port), backlog=1024)


def accept(server: socket.socket, admit: Callable[[socket.socket], object]) -> None:
    """From a thread, until `server` is closed."""

    def loop() -> None:
        while server.fileno() >= 0:
            with suppress(OSError):
                admit(server.accept()[0])

    threading.Thread(target=loop, daemon=True).start()


def queue_messages(
    later: Callable[[Callable[[], None]], None], handle: Callable[[Link, Message], None], connection: socket.socket
) -> Link:
    """A link whose messages are handled by whichever thread does the work that `later` is given."""
    result = Link(connection)
    result.listen(lambda source, message: later(partial(handle, source, message)))
    return result


def serve_locally(path: Path) -> socket.socket:
    """For this container's own processes."""
    path.unlink(missing_ok=True)
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=1024)


def dial(address: tuple[str, int], own_name: str) -> Link:
    """Tries for ever. Returns only once `own_name` leads here, as a replaced pod's name lags behind it."""
    pause = 0.01
    while True:
        with suppress(OSError):
            own = {found[4][0] for found in socket.getaddrinfo(own_name, None, type=socket.SOCK_STREAM)}
            connection = socket.create_connection(address, timeout=3)
            if connection.getsockname()[0] in own:
                return Link(connection)
            connection.close()
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)
