"""Copies between this machine and a volume, and reports the progress."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from rich.filesize import decimal

from ..agent import layout
from ..agent.volume.wire import Item, TransferError
from ..errors import Failure, UsageError
from ..text import count, line
from .base import OnProgress, Progress

RESERVED = ".tfeks"  # the launcher's locks and packages
_MAX_WARNINGS = 10


def destination(given: str) -> PurePosixPath:
    """Relative to the volume's root."""
    path = PurePosixPath(given)
    if path.is_relative_to(layout.DATA):
        path = path.relative_to(layout.DATA)
    if path.is_absolute() or ".." in path.parts:
        raise UsageError(line(f"{given} is outside the volume. Give a path below {layout.DATA}, such as images/train."))
    if path.parts[:1] == (RESERVED,):
        raise UsageError(f"{layout.DATA}/{RESERVED} belongs to tfeks. Choose another destination.")
    return path


def copy(label: str, items: Iterator[Item], write: Callable[[Iterator[Item]], None], progress: OnProgress) -> None:
    """Hands `items` to `write`. Ends with a summary, and fails if a file could not be copied."""
    label, files, copied = line(label), 0, 0
    notes: dict[str, list[str]] = {"failed": [], "warning": []}

    def counted() -> Iterator[Item]:
        nonlocal files, copied
        total = current = 0
        for item in items:
            yield item
            if isinstance(item, bytes):
                current += len(item)
                progress(Progress(label, copied=(copied + current, max(total, copied + current))))
            elif "sha256" in item:
                files, copied, current = files + bool(item["sha256"]), copied + current * bool(item["sha256"]), 0
            else:
                total = item.get("total", total)
                for kind in notes.keys() & item.keys():
                    notes[kind].append(item[kind])

    try:
        write(counted())
    except TransferError as error:
        raise Failure(line(error)) from None
    warnings = notes["failed"] + notes["warning"]
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS} more."]
    for text in warnings:
        progress(Progress(line(text), warning=True))
    progress(Progress(f"{label}: {count(files, 'file')}, {decimal(copied)}, checksums verified."))
    if notes["failed"]:
        raise Failure(f"{count(len(notes['failed']), 'file')} could not be copied.")
