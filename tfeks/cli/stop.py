"""`tfeks stop`."""

from . import report
from .common import HERE, CwdOption, StackOption
from .connection import DataOption, LocalOption, NamedRun, open_client


def command(
    run: NamedRun,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """End a queued or running run. Its script has 25 seconds for a last checkpoint."""
    with open_client(cwd, stack, local, data) as client:
        report.show([client.stop(run).outcome()])
