"""All that the policy knows: the run's rules, and what has happened so far."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ..outcomes import Exit, RestartCause
from .events import Fail, Prune


class Rules(NamedTuple):
    run: str
    group: tuple[str, ...]  # the lead first
    replaceable: frozenset[str]  # workers that serve a chief
    success_policy: str | None
    backoff_limit: int
    start_timeout: float
    finish_timeout: float
    deadline: float
    out_of_time: str  # the reason at the deadline
    ports: dict[str, int]
    one_host: bool
    must_connect: bool  # whether or not a framework is seen
    advice_when_alone: str

    @property
    def lead(self) -> str:
        return self.group[0]


@dataclass
class State:
    since: float  # when the phase began
    phase: str = "gathering"
    present: set[str] = field(default_factory=set)
    leaving: set[str] = field(default_factory=set)
    last_leaving: float = -math.inf
    due: dict[str, float] = field(default_factory=dict)  # by when each task's launcher has to answer
    # Of the attempt.
    prepared: set[str] = field(default_factory=set)  # were asked to prepare it, and have not gone since
    started: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)  # had been started when their launcher went away
    exits: dict[str, Exit] = field(default_factory=dict)  # in the order of their reports
    exit_times: dict[str, float] = field(default_factory=dict)
    quiet: set[str] = field(default_factory=set)
    facts: dict[str, frozenset[str]] = field(default_factory=dict)
    cause: RestartCause | None = None
    failure: Fail | Prune | None = None  # decided, and said once the files are safe
    warnings: list[str] = field(default_factory=list)
    after_loss_until: float = -math.inf
    alone_since: float | None = None
    finish_by: float = math.inf
    next_reminder: float = -math.inf  # to survey the tasks, or to say who is missing
    # Of the run.
    connected: bool = False
    kills: dict[str, tuple[int, int]] = field(default_factory=dict)  # the checkpoints then, and the kills in a row
    output: str = ""
    ending: Prune | Fail | None = None  # that the sweep has asked for

    def copy(self) -> State:
        return State(**{name: copy.copy(value) for name, value in vars(self).items()})

    def missing(self, rules: Rules) -> list[str]:
        return [task for task in rules.group if task not in self.present or task in self.leaving]

    def forget(self, task: str) -> None:
        """So that it is started again."""
        for tasks in (self.started, self.lost, self.quiet):
            tasks.discard(task)
        self.exits.pop(task, None)
        self.facts.pop(task, None)
