"""What the policy is told, and what it asks for."""

from __future__ import annotations

from typing import NamedTuple, Union

from ..outcomes import Exit, RestartCause

Tasks = tuple[str, ...]  # those of one launcher


class Joined(NamedTuple):
    tasks: Tasks


class Leaving(NamedTuple):
    """Their pod got SIGTERM, and they are saving their work."""

    tasks: Tasks


class Gone(NamedTuple):
    tasks: Tasks


class Answered(NamedTuple):
    """Their launcher has carried out the last `Ask`, or is still busy with it."""

    tasks: Tasks
    busy: bool = False


class Exited(NamedTuple):
    exit: Exit
    at: float


class Quiet(NamedTuple):
    """After the lead's exit: which of `tasks` only wait, and may be stopped."""

    tasks: Tasks
    quiet: Tasks


class Observed(NamedTuple):
    task: str
    facts: frozenset[str]  # contact.py lists them


class Tick(NamedTuple):
    output: str = ""  # the lead's last
    stalled: str = ""  # the reason, if the run shows no progress
    ending: Prune | Fail | None = None  # if its sweep or its budget wants it to end
    copying: bool = False  # a pod that is not there yet has got further with its data


class Counted(NamedTuple):
    """The answer to a `Count`."""

    asked: Count
    total: int  # the lead's failures, or else the restarts since `checkpoints` last changed
    checkpoints: int  # their fingerprint


class Ask(NamedTuple):
    """An order to the launchers of `tasks`, which answer it."""

    order: str
    tasks: Tasks


class Tell(NamedTuple):
    order: str


class Drop(NamedTuple):
    tasks: Tasks


class BeginAttempt(NamedTuple):
    pass


class Start(NamedTuple):
    task: str


class Count(NamedTuple):
    cause: RestartCause
    only: str = ""  # a task that restarts alone
    counted: bool = True  # toward the bound on restarts


class NoteConnected(NamedTuple):
    pass


class Say(NamedTuple):
    message: str


class Succeed(NamedTuple):
    output: str
    warnings: tuple[str, ...]


class Prune(NamedTuple):
    reason: str


class Fail(NamedTuple):
    reason: str
    output: str = ""


Event = Union[Joined, Leaving, Gone, Answered, Exited, Quiet, Observed, Tick, Counted]
Action = Union[Ask, Tell, Drop, BeginAttempt, Start, Count, NoteConnected, Say, Succeed, Prune, Fail]
