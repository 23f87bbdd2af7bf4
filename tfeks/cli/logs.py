"""`tfeks logs`."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from .common import HERE, CwdOption, StackOption
from .connection import DataOption, LocalOption, RunArgument, open_client


def command(
    run: RunArgument = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    task: Annotated[
        str | None, typer.Option("--task", "-t", help="Such as worker-1, setup or all. Default: setup and the lead.")
    ] = None,
    tail: Annotated[
        int | None, typer.Option("--tail", "-n", metavar="N", help="Only the last N lines of each log so far.")
    ] = None,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Print a run's output, from all its attempts, also after its pods have gone."""
    with open_client(cwd, stack, local, data) as client:
        show(client.logs(run, task=task, follow=follow, tail=tail))


def show(output: Iterable[str]) -> None:
    for lines in output:
        sys.stdout.buffer.write(lines.encode())
        sys.stdout.buffer.flush()
