"""`tfeks wait`."""

import math
from dataclasses import asdict
from typing import Annotated

import typer

from ..backends.status import DONE
from ..client import WaitTimeout
from ..config import values
from ..errors import UsageError
from ..text import line
from . import report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json
from .connection import AllOption, DataOption, LocalOption, RunArgument, open_client


def command(
    run: RunArgument = None,
    every: AllOption = False,
    timeout: Annotated[str | None, typer.Option(help="Give up after this long, such as 90s or 2h.")] = None,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Wait until the runs end. The exit status is 0 if all succeeded or were pruned on the data as it is, else 1."""
    with open_client(cwd, stack, local, data) as client:
        try:
            found, late = client.wait(run, timeout=_seconds(timeout), metrics=as_json, all=every), None
        except WaitTimeout as error:
            found, late = error.runs, error
    if as_json:
        print_json({"runs": [asdict(each) for each in found]})
    else:
        report.ends(each for each in found if not (late and each.id in late.unfinished))
    if late:
        raise late
    if any(each.state not in DONE or each.changed_data for each in found):
        raise typer.Exit(1)


def _seconds(timeout: str | None) -> float:
    if timeout is None:
        return math.inf
    try:
        return int(timeout) if timeout.isdecimal() else values.duration(timeout)
    except ValueError as error:
        raise UsageError(line(f"--timeout: {timeout} {error}")) from None
