"""`tfeks retry`."""

from typing import Annotated

import typer

from ..backends.status import DONE
from . import report
from .common import HERE, CwdOption, StackOption
from .connection import AllOption, DataOption, LocalOption, NamedRun, open_client

ScratchOption = Annotated[
    bool, typer.Option("--from-scratch", help="Move the run's files to earlier/, and begin anew.")
]


def command(
    run: NamedRun,
    every: AllOption = False,
    from_scratch: ScratchOption = False,
    changed_data: Annotated[bool, typer.Option("--changed-data", help="Resume although its data has changed.")] = False,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Start a failed, stopped or pruned run again, with the code and the settings that it had."""
    with open_client(cwd, stack, local, data) as client:
        retried = client.retry(run, from_scratch=from_scratch, changed_data=changed_data, all=every)
        ids = retried if every else [retried]
        if not local:
            return print(*ids, sep="\n")
        ended = [client.wait(each)[0] for each in ids]  # they have trained by now
    report.ends(ended)
    raise typer.Exit(int(any(each.state not in DONE for each in ended)))
