"""Opens a `Client` for a command, and shows its progress on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import filesize

from ..backends.base import Progress
from ..client import Client
from .common import LOCAL_DATA, say

if TYPE_CHECKING:
    import rich.progress

RunArgument = Annotated[
    str | None, typer.Argument(help="A run's id, or its beginning. Default: your latest run or sweep.")
]
NamedRun = Annotated[str, typer.Argument(help="A run's id, or its beginning.")]
AllOption = Annotated[
    bool, typer.Option("--all", help="Every run that begins so, or the trials of the sweep with that id.")
]
LocalOption = Annotated[bool, typer.Option("--local", help="The runs of `tfeks run`.")]
DataOption = Annotated[Path | None, typer.Option(help=f"With --local: their folder. Default: {LOCAL_DATA}.")]
_LINE_SECONDS = 5


def tell(event: Progress, color: str | None = None) -> None:
    say(f"warning: {event.message}" if event.warning else event.message, "yellow" if event.warning else color)


@contextmanager
def open_client(cwd: Path, stack: str | None, local: bool = False, data: Path | None = None) -> Iterator[Client]:
    """A copy gets a bar on a terminal, and elsewhere a line now and then."""
    terminal, last_line = sys.stderr.isatty(), time.monotonic()
    bar: rich.progress.Progress | None = None

    def show(event: Progress) -> None:
        nonlocal last_line, bar
        if event.copied is None:
            if bar:
                bar.live.stop()
            tell(event)
        elif terminal:
            bar = bar or _bar()
            bar.update(bar.task_ids[0], completed=event.copied[0], total=event.copied[1])
            bar.start()
        elif time.monotonic() - last_line > _LINE_SECONDS:
            last_line = time.monotonic()
            say(f"{event.message}: {' of '.join(map(filesize.decimal, event.copied))}")

    try:
        with Client(cwd, stack, local, data, progress=show) as client:
            yield client
    finally:
        if bar:
            bar.live.stop()


def _bar() -> "rich.progress.Progress":
    from rich import console, progress  # slow to import, and most commands copy nothing

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    bar = progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=console.Console(stderr=True), transient=True
    )
    bar.add_task("")
    return bar
