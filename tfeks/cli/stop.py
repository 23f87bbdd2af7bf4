"""`tfeks stop`."""

from . import report
from .common import HERE, CwdOption, StackOption
from .connection import AllOption, DataOption, LocalOption, NamedRun, open_client


def command(
    run: NamedRun,
    every: AllOption = False,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """End a queued or running run, or a sweep. Each script has 25 seconds for a last checkpoint."""
    with open_client(cwd, stack, local, data) as client:
        report.show(each.outcome() for each in (client.stop(run, all=True) if every else [client.stop(run)]))
