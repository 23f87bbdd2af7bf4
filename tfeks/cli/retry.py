"""`tfeks retry`."""

from typing import Annotated

import typer

from .common import HERE, CwdOption, StackOption
from .connection import NamedRun, open_client

ScratchOption = Annotated[
    bool, typer.Option("--from-scratch", help="Move the run's files to earlier/, and begin anew.")
]


def command(
    run: NamedRun, from_scratch: ScratchOption = False, stack: StackOption = None, cwd: CwdOption = HERE
) -> None:
    """Start a failed or stopped run again, with the code and the settings that it had."""
    with open_client(cwd, stack) as client:
        print(client.retry(run, from_scratch=from_scratch))
