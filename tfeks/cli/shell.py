"""`tfeks shell`."""

import sys
from typing import Annotated

import typer

from ..errors import UsageError
from .common import HERE, CwdOption, StackOption
from .connection import open_client

WordsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[RUN] [-- CMD...]", help="Default: the one running run, and a shell.")
]


def command(
    words: WordsArgument = None,
    task: Annotated[str | None, typer.Option("--task", "-t", help="Such as worker-1. Default: the lead.")] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Open a shell in a task's folder and environment; with no live run, beside the volume."""
    program = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []  # the parser drops the `--`
    run = (words or [])[: len(words or []) - len(program)]
    if run[1:]:
        raise UsageError("put `--` before the command, as in `tfeks shell RUN -- ls -l`.")
    with open_client(cwd, stack) as client:
        raise typer.Exit(client.shell(run[0] if run else None, task=task, command=program))
