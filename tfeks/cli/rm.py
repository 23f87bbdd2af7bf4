"""`tfeks rm`."""

import sys
from collections import Counter
from typing import Annotated, Any

import typer

from ..backends.status import RunStatus
from ..errors import Failure, UsageError
from ..text import line
from .common import HERE, CwdOption, StackOption
from .connection import AllOption, DataOption, LocalOption, open_client


def command(
    run: Annotated[str | None, typer.Argument(help="A run's id, or its beginning.")] = None,
    path: Annotated[
        str | None, typer.Option(help="Delete this file or folder of data from the volume instead.")
    ] = None,
    every: AllOption = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Delete a run that has ended, with its model, checkpoints, metrics and logs; or an upload."""
    if (run is None) == (path is None) or (every and run is None):
        raise UsageError("name a run, or give --path and neither a run nor --all.")
    with open_client(cwd, stack, local, data) as client:
        removed: Any
        if run is None:
            removed = client.rm_path(str(path), confirm=lambda whole: yes or _confirm(line(whole), " from the volume"))
        else:
            removed = client.rm(run, confirm=lambda shown: yes or _ask(shown if every else [shown]), all=every)
    if removed is None:
        raise Failure("nothing was deleted.")
    for each in removed if every else [removed]:
        print(f"Deleted {line(each)}.")


def _ask(runs: list[RunStatus]) -> bool:
    """A prefix may take in more than was meant, so the question tells the names, the states and the owners apart."""
    kinds = Counter((run.id.rpartition("-")[0] if runs[1:] else run.id, run.state, run.owner) for run in runs)
    what = ", ".join(
        line(f"{f'{number} of ' * (len(runs) > 1)}{name} ({state}{f', owned by {owner}' if owner else ''})")
        for (name, state, owner), number in kinds.items()
    )
    return _confirm(what, f", with {'their models' if runs[1:] else 'its model'}, checkpoints and logs")


def _confirm(what: str, more: str) -> bool:
    if not _can_ask():
        raise UsageError(f"there is no terminal to ask on. Add --yes to delete {what}.")
    return typer.confirm(f"Delete {what}{more}? This cannot be undone.", err=True)


def _can_ask() -> bool:
    return sys.stdin.isatty()
