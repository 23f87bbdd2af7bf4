"""The time after the lead has exited 0, in which the other workers and the evaluator may finish."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..strategies.base import role
from .group import Group
from .launch import Launch
from .setback import Setback

# Reports cross a network, and a process that has failed takes a moment to exit. In doubt, it failed first.
_TIE_SECONDS = 0.25


class Ending:
    def __init__(self, spec: Launch, group: Group, receive: Callable[[float], None]) -> None:
        self._spec, self._group, self._receive = spec, group, receive
        self._lead = spec.lead
        self._workers = [task for task in spec.group[1:] if role(task) != "ps"]
        self._strict = spec.success_policy == "AllWorkers"
        self.warnings: list[str] = []

    def wait(self) -> Setback | None:
        """None if the attempt is a success."""
        group, limit = self._group, self._spec.finish_timeout
        group.ask("report")  # a launcher that cannot answer now may have been gone for a while
        for task in sorted(group.lost | group.leaving):
            if not self._spec.is_replaceable(task):
                return Setback.loss(task)
        group.tell("finish")
        deadline = time.monotonic() + limit
        while not (earlier := self._earlier_setback()) and self._busy() and time.monotonic() < deadline:
            self._receive(0.5)
        if not earlier:
            group.ask("report")
            self._receive(0)
        if earlier := self._earlier_setback():
            return earlier
        for task in self._spec.group[1:]:
            if setback := self._later_setback(task):
                if self._strict and task in self._workers:
                    return setback._replace(reason=f"{setback.reason}, and successPolicy is AllWorkers")
                self.warnings.append(f"{setback.reason}, so its work may be incomplete.")
        return None

    def _busy(self) -> list[str]:
        group = self._group
        return [task for task in self._workers if task not in {*group.exits, *group.quiet, *group.missing, *group.lost}]

    def _earlier_setback(self) -> Setback | None:
        group = self._group
        cutoff = group.exit_times[self._lead] + _TIE_SECONDS
        failed = [ended for task, ended in group.exits.items() if ended.status and group.exit_times[task] <= cutoff]
        counted = [ended for ended in failed if not (ended.killed and self._spec.is_replaceable(ended.task))]
        return Setback.of(max(counted, key=lambda ended: ended.killed)) if counted else None

    def _later_setback(self, task: str) -> Setback | None:
        group, after = self._group, f"after {self._lead} had finished"
        only_serves = role(task) == "ps" or (self._spec.is_replaceable(task) and not self._strict)
        if ended := group.exits.get(task):
            return Setback.of(ended)._replace(reason=f"{ended.reason} {after}") if ended.status else None
        if task in self._busy():
            limit = f"timeouts.finish ({self._spec.finish_timeout} s)"
            return Setback("failure", f"{task} was still at work, and was stopped at {limit} {after}")
        if only_serves:
            return None
        if task in group.quiet:
            return Setback("failure", f"{task} had gone quiet, and was stopped {after}")
        return Setback("loss", f"{task} was lost with its pod {after}")
