"""The coordinator's connections to the run's launchers: their messages as events, and its orders as messages."""

from __future__ import annotations

import queue
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ..gpu.nvml import Reading
from ..link import Link, Message, accept
from ..outcomes import Exit
from . import events


class Group:
    def __init__(self, submission: str, on_traffic: Callable[[float, float], None]) -> None:
        self._submission, self._on_traffic = submission, on_traffic
        self._messages: queue.SimpleQueue[tuple[Link, Message, float]] = queue.SimpleQueue()
        self._tasks: dict[Link, events.Tasks] = {}
        self._server: socket.socket | None = None
        self.gpus: dict[str, list[Reading]] = {}  # the latest readings

    def admit(self, connection: socket.socket) -> None:
        admitted = Link(connection)
        admitted.send("welcome")
        admitted.listen(lambda link, message: self._messages.put((link, message, time.monotonic())))

    def accept(self, server: socket.socket) -> None:
        self._server = server
        accept(server, self.admit)

    def receive(self, timeout: float) -> Iterator[events.Event]:
        """All that has arrived, after waiting up to `timeout` for the first."""
        with suppress(queue.Empty):
            while True:
                yield from self._events(*self._messages.get(timeout=timeout))
                timeout = 0

    def _events(self, link: Link, message: Message, received: float) -> Iterator[events.Event]:
        kind, tasks = message["type"], self._tasks.get(link, ())
        if kind == "hello" and message.get("submission") == self._submission and message["tasks"]:
            tasks = tuple(message["tasks"])
            if self.drop(tasks):  # a replacement can arrive before the loss is noticed
                yield events.Gone(tasks)
            self._tasks[link] = tasks
            yield events.Joined(tasks)
        elif kind == "closed" or not tasks:
            link.close()
            if self.drop(tasks):
                yield events.Gone(tasks)
        elif kind == "leaving":
            yield events.Leaving(tasks)
        elif kind in ("done", "busy"):
            yield events.Answered(tasks, busy=kind == "busy")
        elif kind == "exit":
            yield events.Exited(Exit(*message["exit"]), received - message["age"])
        elif kind == "quiet":
            yield events.Quiet(tasks, tuple(message["tasks"]))
        elif kind == "facts":
            yield events.Observed(message["task"], frozenset(message["facts"]))
        elif kind == "traffic":
            self._on_traffic(*message["gb"])
        elif kind == "gpus":
            self.gpus[message["task"]] = [Reading(*each) for each in message["readings"]]

    def _links(self, tasks: events.Tasks | None) -> list[Link]:
        wanted = set(tasks or ())
        return [link for link, own in self._tasks.items() if tasks is None or wanted.intersection(own)]

    def send(self, order: str, tasks: events.Tasks | None = None, **fields: Any) -> None:
        """To the launchers of `tasks`, or to all."""
        for link in self._links(tasks):
            link.send(order, **fields)

    def drop(self, tasks: events.Tasks) -> bool:
        """Whether they had a launcher."""
        for link in (links := self._links(tasks)):
            link.close()
            del self._tasks[link]
        return bool(links)

    def disconnect(self) -> None:
        """Launchers that lose their link read the result from run.json."""
        if self._server:
            self._server.close()
        list(self.receive(0))
        for link in self._tasks:
            link.close()
