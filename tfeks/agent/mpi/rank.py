"""What mpirun starts for each rank: it runs the user's command as a part of its host's task."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

from .. import children, connections
from ..link import Link


def main(ranks_per_host: str, *host_sockets: str) -> int:
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(host_sockets[rank // int(ranks_per_host)])
    _, (output,), _, _ = socket.recv_fds(connection, 1, 1)
    messages = map(json.loads, connection.makefile("rb"))
    if (start := next(messages, None)) is None:
        return 1
    mark = children.new_mark(start["environment"])
    environment = {**os.environ, **start["environment"], children.MARK: mark}
    if "TFEKS_LOCAL_PORTS" in environment:
        environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    pmi = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
    script = subprocess.Popen(
        start["command"], env=environment, cwd=start["folder"], stdout=output, stderr=output, pass_fds=pmi
    )

    stopping = threading.Event()

    def report() -> None:
        status = script.wait()
        while stopping.is_set() and children.marked(mark):  # a shell exits before the script that it started has saved
            time.sleep(0.05)
        Link(connection).send("exit", status=status, joined=_has_joined(pmi))

    threading.Thread(target=report, daemon=True).start()
    with suppress(OSError):
        for message in messages:  # until the host lets this rank go
            if message["number"] == signal.SIGTERM:
                stopping.set()
            if message["number"] != signal.SIGTERM or not children.terminate(script.pid, mark):
                script.send_signal(message["number"])
    return int(script.returncode != 0)


def _has_joined(pmi: list[int]) -> bool:
    """Whether the script has spoken to its daemon: MPICH's then hangs up, and Open MPI's port has been used."""
    if pmi:
        with suppress(OSError):
            return socket.socket(fileno=os.dup(pmi[0])).recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b""
    ports = [value.rpartition(":")[2] for name, value in os.environ.items() if name.startswith("PMIX_SERVER_URI")]
    return bool(connections.on_ports(int(port) for port in ports if port.isdecimal()))
