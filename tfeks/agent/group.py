"""The coordinator's view of the run's launchers: who is connected, and what they have reported."""

from __future__ import annotations

import math
import queue
import socket
import time
from contextlib import suppress

from . import connections
from .launch import Launch
from .link import Link, Message, accept
from .nvml import Reading
from .task import Exit

_ANSWER_SECONDS = 30
_PING_SECONDS = 2


class Group:
    def __init__(self, spec: Launch) -> None:
        self._spec = spec
        self._events: queue.SimpleQueue[tuple[Link, Message, float]] = queue.SimpleQueue()
        self._links: dict[str, Link] = {}  # by task
        self._unanswered: set[Link] = set()
        self._running: set[str] = set()
        self._server: socket.socket | None = None
        self.leaving: set[str] = set()  # got SIGTERM, and are still saving their work
        self.last_leaving = -math.inf  # when a launcher last said so
        self.lost: set[str] = set()  # were running when their launcher went away
        self.exits: dict[str, Exit] = {}  # in the order in which they were reported
        self.exit_times: dict[str, float] = {}  # by this process's monotonic clock
        self.quiet: set[str] = set()  # have neither printed nor written for a while, after the lead's exit
        self.gpus: dict[str, list[Reading]] = {}  # the latest readings
        self._pinged = 0.0
        self.connected = False  # whether two tasks have been seen to talk
        self._connections: dict[str, list[connections.Connection]] = {}

    def admit(self, connection: socket.socket) -> None:
        admitted = Link(connection)
        admitted.send("welcome")
        admitted.listen(lambda link, message: self._events.put((link, message, time.monotonic())))

    def accept(self, server: socket.socket) -> None:
        self._server = server
        accept(server, self.admit)

    @property
    def missing(self) -> list[str]:
        return [task for task in self._spec.group if task not in self._links or task in self.leaving]

    def receive(self, timeout: float) -> None:
        """Takes in every report that has arrived, waiting up to `timeout` for the first."""
        if time.monotonic() - self._pinged >= _PING_SECONDS:
            self._pinged = time.monotonic()
            self.tell("ping")
        with suppress(queue.Empty):
            while True:
                self._handle(*self._events.get(timeout=timeout))
                timeout = 0

    def _tasks_of(self, link: Link) -> list[str]:
        return [task for task, other in self._links.items() if other is link]

    def _handle(self, link: Link, message: Message, received: float) -> None:
        kind = message["type"]
        if kind == "hello" and message.get("submission") == self._spec.submission:
            for task in message["tasks"]:
                if task in self._links:  # a replacement can arrive before the loss is noticed
                    self._drop(self._links[task])
                self._links[task] = link
        elif kind == "closed" or not self._tasks_of(link):
            self._drop(link)
        elif kind == "leaving":
            self.leaving.update(self._tasks_of(link))
            self.last_leaving = received
        elif kind == "here":
            self._unanswered.discard(link)
        elif kind == "exit":
            ended = Exit(*message["exit"])
            self.exits[ended.task], self.exit_times[ended.task] = ended, received - message["age"]
        elif kind == "gpus":
            self.gpus[message["task"]] = [Reading(*each) for each in message["readings"]]
        elif kind == "quiet":
            self.quiet = self.quiet.difference(self._tasks_of(link)).union(message["tasks"])
        elif kind == "connections" and not self.connected:
            self._connections[message["task"]] = [connections.Connection(*each) for each in message["held"]]
            self.connected = message["used_ports"] or connections.any_between(self._connections)

    def _drop(self, link: Link) -> None:
        link.close()
        self._unanswered.discard(link)
        for task in self._tasks_of(link):
            del self._links[task]
            self.leaving.discard(task)
            if task in self._running:
                self._running.remove(task)
                self.lost.add(task)

    def start(self, attempt: int) -> None:
        """Starts each task that is connected and has not been started."""
        for task, link in self._links.items():
            if task not in self._running and task not in self.leaving:
                self._running.add(task)
                link.send("start", task=task, attempt=attempt)

    def forget(self, task: str) -> None:
        """Clears a task's end, so that `start` starts it again."""
        self.lost.discard(task)
        self.exits.pop(task, None)
        self.quiet.discard(task)
        self.gpus.pop(task, None)
        self._running.discard(task)

    def tell(self, order: str) -> None:
        for link in set(self._links.values()):
            link.send(order)

    def ask(self, order: str, tasks: list[str] | None = None, seconds: float = _ANSWER_SECONDS) -> None:
        """Returns when the launchers of `tasks`, or all, have carried out `order` or have been dropped."""
        asked = set(self._spec.group if tasks is None else tasks) - self.leaving
        self._unanswered = {link for task, link in self._links.items() if task in asked}
        for link in self._unanswered:
            link.send(order)
        deadline = time.monotonic() + seconds
        while self._unanswered and time.monotonic() < deadline:
            self.receive(0.5)
        for link in list(self._unanswered):
            self._drop(link)

    def stop(self) -> None:
        """No process may outlive this: a new chief that found an old parameter server would leak its memory."""
        self.ask("stop")
        for task in self._spec.group:
            self.forget(task)

    def disconnect(self) -> None:
        """Launchers that lose their link read the result from run.json."""
        if self._server:
            self._server.close()
        self.receive(0)
        for link in self._links.values():
            link.close()
