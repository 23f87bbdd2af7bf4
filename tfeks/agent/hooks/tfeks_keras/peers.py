"""Python values between workers, over a connection from each to each. Gradients go the framework's own way."""

from __future__ import annotations

import hmac
import os
import pickle
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import task

_GREETING = struct.Struct("!16sii")  # the run's secret, the caller's index and the channel's
_GREETING_SECONDS = 10
_SMALL = 4096  # bytes that a socket takes without anyone reading them
_LOSS_SECONDS = 30  # for the launcher to see which worker has ended first, and why


class Channel:
    """One thread at a time uses a channel, and every worker makes the same calls on it."""

    def __init__(self) -> None:
        self._peers: dict[int, tuple[socket.socket, Any]] = {}
        self._outbox: queue.SimpleQueue[list[tuple[int, bytes]]] = queue.SimpleQueue()
        self._sent = threading.Semaphore(0)

    def gather(self, occasion: str, value: Any = None, timeout: float | None = None) -> list[Any]:
        """Every worker's value."""
        return self.exchange(occasion, [value] * task.WORKERS, timeout)

    def from_lead(self, occasion: str, value: Any) -> Any:
        return self.gather(occasion, value if task.IS_LEAD else None)[0]

    def exchange(self, occasion: str, values: list[Any], timeout: float | None = None) -> list[Any]:
        """Gives each worker its entry, and returns what each had for this one."""
        others = [(task.INDEX + step) % task.WORKERS for step in range(1, task.WORKERS)]
        distinct = {id(values[index]): values[index] for index in others}
        pickles = {key: pickle.dumps((occasion, value), pickle.HIGHEST_PROTOCOL) for key, value in distinct.items()}
        letters = [(index, pickles[id(values[index])]) for index in others]
        is_large = any(len(each) > _SMALL for each in pickles.values())
        (self._outbox.put if is_large else self._send)(letters)
        received = {task.INDEX: values[task.INDEX]}
        for index in reversed(others):
            theirs, received[index] = self._receive(index, timeout)
            if theirs != occasion:
                (first, one), (second, other) = sorted([(task.INDEX, occasion), (index, theirs)])
                task.fail(
                    f"The workers took different paths through the script: worker {first} reached {one} and worker "
                    f"{second} reached {other}. Every worker must make the same calls of fit and evaluate."
                )
        if is_large:
            self._sent.acquire()
        return [received[index] for index in range(task.WORKERS)]

    def _send(self, letters: list[tuple[int, bytes]]) -> None:
        for index, letter in letters:
            with suppress(OSError):  # reading from that worker fails too
                self._peers[index][0].sendall(letter)

    def _receive(self, index: int, timeout: float | None) -> Any:
        connection, file = self._peers[index]
        if connection.gettimeout() != timeout:
            connection.settimeout(timeout)
        try:
            return pickle.load(file)
        except (EOFError, ConnectionError, pickle.UnpicklingError) as error:
            time.sleep(_LOSS_SECONDS)
            raise ConnectionError(f"worker {index} has gone") from error

    def add(self, index: int, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(None)
        self._peers[index] = connection, connection.makefile("rb")

    def keep_sending(self) -> None:
        """Workers that all sent before any of them read would wait for ever."""
        while True:
            self._send(self._outbox.get())
            self._sent.release()


control, data = _CHANNELS = Channel(), Channel()  # the main thread's, and that of the thread that reads ahead


def connect(gather: Callable[[list[int]], Any]) -> None:
    """`gather` is the framework's way to get every worker's numbers. No pickle is read from a stranger."""
    hosts = [address.rpartition(":")[0].strip("[]") for address in task.addresses()]
    family, *_, own = socket.getaddrinfo(hosts[task.INDEX], 0, type=socket.SOCK_STREAM)[0]
    expected = len(_CHANNELS) * (task.WORKERS - 1 - task.INDEX)
    with socket.create_server(own, family=family, backlog=expected + 1) as server:
        server.settimeout(None)
        table = gather([server.getsockname()[1], *os.urandom(16)])
        secret = bytes(map(int, table[0][1:]))
        for index in range(task.INDEX):
            for number, channel in enumerate(_CHANNELS):
                connection = socket.create_connection((hosts[index], int(table[index][0])))
                connection.sendall(_GREETING.pack(secret, task.INDEX, number))
                channel.add(index, connection)
        while expected:
            expected -= _admit(server.accept()[0], secret)
    for channel in _CHANNELS:
        threading.Thread(target=channel.keep_sending, name="tfeks-send", daemon=True).start()


def _admit(connection: socket.socket, secret: bytes) -> bool:
    connection.settimeout(_GREETING_SECONDS)
    with suppress(OSError, struct.error):
        given, index, number = _GREETING.unpack(connection.recv(_GREETING.size, socket.MSG_WAITALL))
        if hmac.compare_digest(given, secret):
            _CHANNELS[number].add(index, connection)
            return True
    connection.close()
    return False
