"""Linux's table of TCP connections. It can show that tasks talk to each other, but never that they did not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CONNECTING, _LISTENING = "02", "0A"
_IPV4_IN_IPV6 = "0000000000000000FFFF0000"
_STARTERS = re.compile(
    rb"torchrun|torch\.distributed\.(run|launch)|\b(mpirun|[op]rte(d|run)|hydra_pmi_proxy|mpi-host)\b"
)
_MOST = 300  # of one task, to bound a message


class Connection(NamedTuple):
    local: str  # ADDRESS:PORT, in hexadecimal
    remote: str
    by_script: bool = True  # torchrun's and mpirun's own processes connect whatever the script does


def _table(*, listening: bool = False) -> Iterator[tuple[Connection, str]]:
    """Each connection with its socket's name. One that has closed mostly stays listed for a minute."""
    for name in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path("/proc/net", name).read_text().splitlines()[1:]:
                _, local, remote, state, *rest = row.replace(_IPV4_IN_IPV6, "").split()
                if state != _CONNECTING and (state == _LISTENING) == listening:
                    yield Connection(local, remote), f"socket:[{rest[5]}]"


def on_ports(ports: Iterable[int]) -> set[Connection]:
    endings = tuple(f":{port:04X}" for port in ports)
    return {each for each, _ in _table() if each.local.endswith(endings) or each.remote.endswith(endings)}


def held_by(pids: Iterable[int]) -> list[Connection]:
    sockets = {}
    for pid in pids:
        with suppress(OSError):
            by_script = not _STARTERS.search(Path(f"/proc/{pid}/cmdline").read_bytes())
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    sockets[os.readlink(f"/proc/{pid}/fd/{descriptor}")] = by_script
    return [each._replace(by_script=sockets[name]) for each, name in _table() if name in sockets][:_MOST]


def is_listening(port: int) -> bool:
    return any(each.local.endswith(f":{port:04X}") for each, _ in _table(listening=True))
