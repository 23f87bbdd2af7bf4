"""Forwards a local port to a pod of a Deployment or a Job."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from kubernetes.stream import portforward

from ...errors import Failure
from ..base import OnProgress, Progress
from .api import Api
from .pending import await_pod


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64


class Target(NamedTuple):
    title: str
    owner: str  # as a path
    labels: dict[str, str]  # of its pods
    port: int
    absent: str  # the reason, if the owner is not there


@contextmanager
def forward(api: Api, target: Target, port: int | None, progress: OnProgress) -> Iterator[str]:
    """Yields the local address, which is on loopback only because no target has a login."""
    title, owner, labels, remote, absent = target
    find_pod = partial(await_pod, api, title, owner, labels, absent, progress)

    def relay(local: socket.socket, *_: object) -> None:
        try:  # the pod is looked up for each connection, so that the address outlasts a restart
            with closing(api.connect(portforward, "portforward", find_pod(), ports=str(remote))) as tunnel:
                other = {local: tunnel.socket(remote), tunnel.socket(remote): local}
                with suppress(OSError):
                    while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                        other[ready].sendall(data)
        except Failure as error:
            progress(Progress(str(error), warning=True))

    try:
        server = _Server(("127.0.0.1", remote if port is None else port), relay)  # type: ignore[arg-type]
    except OSError as error:
        if port is not None:
            raise Failure(f"cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        server = _Server(("127.0.0.1", 0), relay)  # type: ignore[arg-type]
    with server:
        find_pod()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()
