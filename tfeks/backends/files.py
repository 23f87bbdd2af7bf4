"""Paths on a volume, and copies between it and this machine, with their progress."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rich.filesize import decimal

from ..agent import layout
from ..agent.volume.wire import Item, TransferError
from ..errors import Failure, UsageError
from ..text import count, line
from .base import OnProgress, Progress, Volume

RESERVED = ".tfeks"  # the launcher's locks and packages
_MAX_WARNINGS = 10
_PROGRESS_SECONDS = 0.1
_URL = re.compile(r"[a-z][a-z0-9+.-]+:(/|$)", re.IGNORECASE)  # one slash, or none, is what Path leaves of two


class PartialCopy(Failure):
    """A copy has ended, but without some files."""


class Entry(NamedTuple):
    name: str
    kind: str  # file, folder, link or other
    size: int | None  # of a file, in bytes
    modified: str


@contextmanager
def failures() -> Iterator[None]:
    """A volume's code also runs in pods, so it has an exception of its own."""
    try:
        yield
    except TransferError as error:
        raise Failure(line(error)) from None


def refuse_url(given: str | Path | None, advice: str) -> None:
    if given and (match := _URL.match(str(given))):
        raise UsageError(f"{match[0].rstrip('/')}//... is a URL, not a path. {advice}")


def refuse_nesting(source: Path, target: Path) -> None:
    if target.resolve().is_relative_to(source.resolve()):
        raise UsageError(line(f"cannot copy {source} into itself. Choose another destination."))


def relative(given: str) -> PurePosixPath:
    """To the volume's root."""
    refuse_url(given, f"Give a path below {layout.DATA}, such as images/train.")
    path = PurePosixPath(given)
    if path.is_relative_to(layout.DATA):
        path = path.relative_to(layout.DATA)
    if path.is_absolute() or ".." in path.parts:
        raise UsageError(line(f"{given} is outside the volume. Give a path below {layout.DATA}, such as images/train."))
    return path


def destination(given: str) -> PurePosixPath:
    if (path := relative(given)).parts[:1] == (RESERVED,):
        raise UsageError(f"{layout.DATA}/{RESERVED} belongs to tfeks. Choose another destination.")
    return path


def listing(volume: Volume, path: PurePosixPath) -> list[Entry]:
    with failures():
        found = [each for each in volume.entries(str(path)) if path.parts or each["name"] != RESERVED]
    if not found and path.parts and not volume.kind(str(path)):
        raise UsageError(line(f"the volume has no {layout.DATA / path}."))
    return [
        Entry(
            each["name"],
            each["kind"],
            each["size"] if each["kind"] == "file" else None,
            datetime.fromtimestamp(each["modified"], timezone.utc).isoformat(timespec="seconds"),
        )
        for each in found
    ]


def parts_of_run(only: Iterable[str]) -> list[PurePosixPath]:
    parts = [PurePosixPath(part) for part in ([only] if isinstance(only, str) else only or ["."])]
    for part in parts:
        if part.is_absolute() or ".." in part.parts:
            raise UsageError(line(f"--only: {part} is outside the run's folder. Give a path such as model."))
    return parts


def copy(label: str, items: Iterator[Item], write: Callable[[Iterator[Item]], None], progress: OnProgress) -> None:
    """Hands `items` to `write`. Ends with a summary, and fails if a file could not be copied."""
    label, files, copied = line(label), 0, 0
    notes: dict[str, list[str]] = {"failed": [], "warning": []}

    def counted() -> Iterator[Item]:
        nonlocal files, copied
        total, current, due = 0, 0, 0.0
        for item in items:
            yield item
            if isinstance(item, bytes):
                current += len(item)
                if copied + current >= total or time.monotonic() >= due:
                    due = time.monotonic() + _PROGRESS_SECONDS
                    progress(Progress(label, copied=(copied + current, max(total, copied + current))))
            elif "sha256" in item:
                files, copied, current = files + bool(item["sha256"]), copied + current * bool(item["sha256"]), 0
            else:
                total = item.get("total", total)
                for kind in notes.keys() & item.keys():
                    notes[kind].append(item[kind])

    with failures():
        write(counted())
    warnings = notes["failed"] + notes["warning"]
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS} more."]
    for text in warnings:
        progress(Progress(line(text), warning=True))
    progress(Progress(f"{label}: {count(files, 'file')}, {decimal(copied)}, checksums verified."))
    if notes["failed"]:
        raise PartialCopy(f"{count(len(notes['failed']), 'file')} could not be copied.")
