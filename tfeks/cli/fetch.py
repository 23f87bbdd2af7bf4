"""`tfeks fetch`."""

from typing import Annotated

import typer

from ..client import RESULTS
from ..text import line
from .common import HERE, CwdOption, StackOption
from .connection import AllOption, DataOption, LocalOption, RunArgument, open_client


def command(
    run: RunArgument = None,
    every: AllOption = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATH", help=f"Gets a folder for each run. Default: {RESULTS}."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Just this part of the run's folder, such as model. May be repeated.")
    ] = None,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Copy a run's folder from the volume: its model, checkpoints, metrics and logs."""
    with open_client(cwd, stack, local, data) as client:
        for folder in client.fetch(run, output, only=only or (), all=every):
            print(folder.parent / line(folder.name))
