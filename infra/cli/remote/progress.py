"""Shows a copy's progress on standard error: a bar on a terminal, else a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn, TransferSpeedColumn

from ..common import Failure, say
from .text import count, line
from .trees import Tally
from .wire import Message

_LINE_SECONDS = 5
_MOST_NOTES = 10


class _Shown(Tally):
    def __init__(self, label: str, bar: Progress) -> None:
        super().__init__()
        self._label, self._bar, self._task = label, bar, bar.add_task(label, total=None)
        self._said = time.monotonic()

    def count(self, item: Message | bytes) -> None:
        super().count(item)
        self._bar.update(self._task, completed=self.bytes, total=max(self.total, self.bytes))
        if not sys.stderr.isatty() and time.monotonic() - self._said > _LINE_SECONDS:
            self._said = time.monotonic()
            say(f"{self._label}: {filesize.decimal(self.bytes)} of {filesize.decimal(self.total)}")


@contextmanager
def copying(label: str) -> Iterator[Tally]:
    """Ends with a summary, and fails if a file could not be copied."""
    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        tally = _Shown(line(label), bar)
        yield tally
    notes = [*tally.missed, *tally.notes]
    for note in notes[:_MOST_NOTES]:
        say(f"warning: {line(note)}", "yellow")
    if len(notes) > _MOST_NOTES:
        say(f"warning: and {len(notes) - _MOST_NOTES} more.", "yellow")
    say(f"{line(label)}: {count(tally.files, 'file')}, {filesize.decimal(tally.bytes)}, checksums verified.")
    if tally.missed:
        raise Failure(f"{count(len(tally.missed), 'file')} could not be copied.")
