"""Sends the files that the volume lacks, and has it put them in place together."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from rich.filesize import decimal

from ..agent.layout import DATA
from ..agent.record import RunRecord
from ..agent.volume import copying, traffic, uploads, versions
from ..agent.volume.wire import Item, Message
from ..cost import dollars
from ..errors import Failure
from ..text import count, line
from . import files
from .base import OnProgress, Progress, Volume

_SHOWN = 3


def upload(
    volume: Volume, source: Path, path: PurePosixPath, live: Callable[[], list[str]], progress: OnProgress
) -> None:
    """`live` gives the runs that have not ended."""
    roots = [str(path)] if path.parts else sorted(os.listdir(source))
    with files.failures():
        before = uploads.related(volume.catalog(), roots)
        there = {name: rest for name, *rest in volume.uploaded_files(roots)}
    entries = [
        ({kind: name.removeprefix("./")}, real)
        for entry, real in copying.entries({str(path): source})
        for kind, name in entry.items()
    ]
    same = {entry["file"] for entry, real in entries if _is_same(real, there.get(entry.get("file")))}
    same |= {name.rpartition("/")[0] for name in same}  # so those folders are there too
    sent = [(entry, real) for entry, real in entries if entry.get("file", entry.get("folder")) not in same]
    names = {entry["file"] for entry, _ in entries if "file" in entry}
    _refuse_in_use(volume, live(), [f"{DATA}/{entry['file']}" for entry, _ in sent if "file" in entry])

    def items() -> Iterator[Item]:
        yield from ({"gone": name} for name, state in there.items() if not state and name not in names)
        failed = False
        for item in copying.read_entries(lambda: sent):
            failed |= isinstance(item, dict) and "failed" in item
            yield item
        if not failed:
            yield {"commit": {"roots": roots, "before": before, "live": live()}}

    def write(counted: Iterator[Item]) -> None:
        list(volume.upload(counted))

    try:
        files.copy(f"Upload of {source.name}", items(), write, progress)
    except files.PartialCopy as error:
        raise Failure(f"{error} So nothing was uploaded.") from None
    if kept := sorted(name for name, state in there.items() if state and name not in names):
        shown = ", ".join(kept[:_SHOWN]) + ", ..." * bool(kept[_SHOWN:])
        cause = f"{DATA / path} keeps {count(len(kept), 'file')} that {source.name} does not have: {shown}"
        progress(Progress(line(f"{cause}. `tfeks rm --path` deletes a file or a folder."), warning=True))
    _describe(volume, str(DATA / path), before, progress)


def _is_same(real: str, state: list[object] | None) -> bool:
    """By content, since a file's time says little after a checkout or a download."""
    with suppress(OSError):
        if state and (now := os.stat(real)).st_size == state[0] and bool(now.st_mode & stat.S_IXUSR) == state[2]:
            with open(real, "rb", buffering=0) as file:
                return copying.digest_of(file.fileno(), now.st_size) == state[1]
    return False


def _refuse_in_use(volume: Volume, live: list[str], paths: list[str]) -> None:
    """The volume refuses too, but only once all has been sent."""
    stored = volume.runs(live) if live and paths else ()
    users = {used: run for run, each in zip(live, stored, strict=False) for used in _data(each)}
    for used, run in users.items():
        if any(versions.is_within(path, used) for path in paths):
            raise Failure(line(uploads.in_use(run, used)))


def _data(stored: Message) -> Message:
    return RunRecord.of(stored["record"]).data or {}


def _describe(volume: Volume, path: str, before: versions.Summaries, progress: OnProgress) -> None:
    now, earlier = versions.uploaded(path, volume.catalog()), versions.uploaded(path, before)
    size, usd = f"{count(now['files'], 'file')}, {decimal(now['bytes'])}", traffic.usd(now["metered"] / traffic.GB)
    progress(Progress(line(f"{path} is at version {now['version']}: {size}.")))
    price = dollars(usd) if usd >= 0.005 else "under $0.01"
    advice = "In `training.data`, it is read only once for each pod."
    progress(Progress(f"On EFS, an epoch over it costs {price} for each worker that reads all of it. {advice}"))
    ids = volume.run_ids() if before and now != earlier else []
    stored = zip(ids, volume.runs(ids) if ids else (), strict=True)
    old = [run for run, each in stored if any(versions.overlap(used, path) for used in each.get("changed_data", ()))]
    if old:
        shown = ", ".join(old[:_SHOWN]) + f" and {len(old) - _SHOWN} more" * bool(old[_SHOWN:])
        advice = "`tfeks retry RUN --from-scratch` trains anew."
        progress(Progress(line(f"{shown} started on an earlier version. {advice}")))
