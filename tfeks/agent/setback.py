"""Why tasks have to start again."""

from __future__ import annotations

from typing import NamedTuple

from .task import Exit


class Setback(NamedTuple):
    kind: str  # "failure" spends a retry; "kill" and "loss" do not
    reason: str
    output: str = ""

    @classmethod
    def of(cls, ended: Exit) -> Setback:
        return cls("kill" if ended.killed else "failure", ended.reason, ended.output)

    @classmethod
    def loss(cls, task: str) -> Setback:
        return cls("loss", f"{task} was lost with its pod")
