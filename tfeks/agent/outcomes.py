"""How a task or a run can end."""

from __future__ import annotations

import signal
from typing import NamedTuple

_KILLED = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGKILL)  # the last is a shell's report of the first


class Fatal(Exception):
    """The run cannot succeed, and a retry would not help."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.reason, self.output = reason, output


class Result(NamedTuple):
    status: str  # succeeded, pruned or failed
    reason: str
    output: str
    warnings: tuple[str, ...] = ()


class Exit(NamedTuple):
    task: str
    status: int
    out_of_memory: bool = False
    output: str = ""
    fatal: str = ""  # why no retry can help, as the task wrote it to TFEKS_FATAL_FILE
    suspicion: str = ""  # a cause that is too uncertain to forgo the retries

    @property
    def killed(self) -> bool:
        """By someone else, rather than by its own doing."""
        return self.status in _KILLED and not self.out_of_memory

    @property
    def reason(self) -> str:
        if self.out_of_memory:
            return f"{self.task} ran out of memory (OOMKilled); raise its resources.limits.memory"
        if self.status < 0:
            name = next((known.name for known in signal.Signals if known == -self.status), -self.status)
            return f"{self.task} was killed by {name}"
        perhaps = f" (perhaps because {self.suspicion})" if self.suspicion else ""
        return f"{self.task} exited with status {self.status}{perhaps}"


class RestartCause(NamedTuple):
    """Why tasks have to start again."""

    kind: str  # "failure" spends a retry; "kill" and "loss" do not
    reason: str
    output: str = ""

    @classmethod
    def of(cls, ended: Exit) -> RestartCause:
        return cls("kill" if ended.killed else "failure", ended.reason, ended.output)

    @classmethod
    def loss(cls, task: str) -> RestartCause:
        return cls("loss", f"{task} was lost with its pod")
