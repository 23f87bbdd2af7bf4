"""The time after the lead has exited 0, in which the other workers may finish."""

from __future__ import annotations

import time
from collections.abc import Callable

from .gang import Gang
from .setback import Setback
from .spec import Spec, role

# Reports cross a network, and a process that has failed takes a moment to exit. In doubt, it failed first.
_TIE_SECONDS = 0.25


class Ending:
    def __init__(self, spec: Spec, gang: Gang, receive: Callable[[float], None]) -> None:
        self._spec, self._gang, self._receive = spec, gang, receive
        self._lead = spec.gang[0]
        self._workers = [task for task in spec.gang[1:] if role(task) == "worker"]
        self._strict = spec.success_policy == "AllWorkers"
        self.warnings: list[str] = []

    def wait(self) -> Setback | None:
        """None if the attempt is a success."""
        gang, limit = self._gang, self._spec.finish_timeout
        gang.ask("report")  # a launcher that cannot answer now may have been gone for a while
        for task in sorted(gang.lost | gang.leaving):
            if not self._spec.is_spare(task):
                return Setback.loss(task)
        gang.tell("finish")
        deadline = time.monotonic() + limit
        while not (earlier := self._earlier_setback()) and self._busy() and time.monotonic() < deadline:
            self._receive(0.5)
        if not earlier:
            gang.ask("report")
            self._receive(0)
        if earlier := self._earlier_setback():
            return earlier
        for task in self._spec.gang[1:]:
            if setback := self._later_setback(task):
                if self._strict and task in self._workers:
                    return setback._replace(reason=f"{setback.reason}, and successPolicy is AllWorkers")
                self.warnings.append(f"{setback.reason}, so its work may be incomplete.")
        return None

    def _busy(self) -> list[str]:
        gang = self._gang
        return [task for task in self._workers if task not in {*gang.exits, *gang.quiet, *gang.missing, *gang.lost}]

    def _earlier_setback(self) -> Setback | None:
        gang = self._gang
        cutoff = gang.exit_times[self._lead] + _TIE_SECONDS
        failed = [ended for task, ended in gang.exits.items() if ended.status and gang.exit_times[task] <= cutoff]
        counted = [ended for ended in failed if not (ended.killed and self._spec.is_spare(ended.task))]
        return Setback.of(max(counted, key=lambda ended: ended.killed)) if counted else None

    def _later_setback(self, task: str) -> Setback | None:
        gang, after = self._gang, f"after {self._lead} had finished"
        only_serves = role(task) == "ps" or (self._spec.is_spare(task) and not self._strict)
        if ended := gang.exits.get(task):
            return Setback.of(ended)._replace(reason=f"{ended.reason} {after}") if ended.status else None
        if task in self._busy():
            limit = f"timeouts.finish ({self._spec.finish_timeout} s)"
            return Setback("failure", f"{task} was still at work, and was stopped at {limit} {after}")
        if only_serves:
            return None
        if task in gang.quiet:
            return Setback("failure", f"{task} had gone quiet, and was stopped {after}")
        return Setback("loss", f"{task} was lost with its pod {after}")
