"""This machine's ports and GPUs, shared out among the tasks."""

import os
import socket
import subprocess
from contextlib import ExitStack, suppress

from ...errors import Failure

# Below the ranges that Linux and macOS hand to outgoing connections, which could take a port in the meantime.
_PORTS = range(20000, 32000, 2)


def reserve_ports(names: list[str], cleanup: ExitStack) -> dict[str, int]:
    """A task binds its port late and may restart, so the run holds the port below it as its claim."""
    candidates, ports = iter(_PORTS), {}
    for name in names:
        for port in candidates:
            with suppress(OSError), ExitStack() as attempt, socket.socket() as trial:
                attempt.enter_context(socket.socket()).bind(("127.0.0.1", port))
                trial.bind(("127.0.0.1", port + 1))
                cleanup.enter_context(attempt.pop_all())
                ports[name] = port + 1
                break
        else:
            raise Failure(f"cannot reserve a port for {name}. Use fewer workers, or raise `ulimit -n`.")
    return ports


def gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    present = [str(number) for number in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if visible is None or not present else [v for v in visible.split(",") if v not in ("", "-1")]
