"""What mpirun calls in place of ssh. It has the lead run a command in a host, and ends when that does."""

import json
import socket

from ..link import Link


def main(lead_socket: str, host: str, *words: str) -> int:
    """`host` is a pod's name, which ends in its index, with or without the domain."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(lead_socket)
    Link(connection).send("run", pod=int(host.partition(".")[0].rpartition("-")[2]), command=" ".join(words))
    answer = connection.makefile().readline()
    return int(not answer or json.loads(answer)["status"] != 0)
