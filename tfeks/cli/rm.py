"""`tfeks rm`."""

import sys
from typing import Annotated

import typer

from ..backends.status import RunStatus
from ..errors import Failure, UsageError
from ..text import line
from .common import HERE, CwdOption, StackOption
from .connection import DataOption, LocalOption, NamedRun, open_client


def command(
    run: NamedRun,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Delete a run that has ended, with its model, checkpoints, metrics and logs."""
    with open_client(cwd, stack, local, data) as client:
        removed = client.rm(run, confirm=lambda status: yes or _ask(status))
    if removed is None:
        raise Failure("nothing was deleted.")
    print(f"Deleted {line(removed)}.")


def _ask(run: RunStatus) -> bool:
    what = line(f"{run.id} ({run.state}{f', owned by {run.owner}' if run.owner else ''})")
    if not _can_ask():
        raise UsageError(f"there is no terminal to ask on. Add --yes to delete {what}.")
    return typer.confirm(f"Delete {what}, with its model, checkpoints and logs? This cannot be undone.", err=True)


def _can_ask() -> bool:
    return sys.stdin.isatty()
