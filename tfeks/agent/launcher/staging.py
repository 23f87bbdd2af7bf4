"""Copies what `training.data` names to the pod's own disk. Each copy is mounted, read-only, over the original."""

from __future__ import annotations

import json
import os
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path

from .. import layout
from ..launch import Launch, mounted
from ..outcomes import Fatal
from ..output import say
from ..storage import at_once
from ..volume import traffic
from ..volume.versions import Entry, is_within
from . import data

_PIECE, _BLOCK = 64 * 2**20, 2**20  # a large file is read in several places at once
_THREADS = 32
_KEPT_FREE = 0.11  # of the disk. With a tenth left, the kubelet evicts pods
_FILE_BYTES = 4096  # that a file takes beyond its content, at most


def make_places() -> None:
    """In an init container: the kubelet can mount a file or a folder over the original only if it is there."""
    for number, path in enumerate(json.loads((mounted(layout.CONFIG) / layout.LAUNCH_FILE).read_bytes())["data"]):
        source, place = Path(layout.SOURCES + path), Path(layout.COPIES, str(number))
        if os.path.realpath(source) != str(source):
            raise Fatal(f"training.data: {path} is a link, or is behind one. Name what it leads to")
        if not source.exists():
            raise Fatal(data.missing(path))
        place.mkdir(exist_ok=True) if source.is_dir() else place.touch()


class Pulse:
    """Shows the coordinator that a pod which it waits for is getting on with its data."""

    def __init__(self, spec: Launch) -> None:
        self._path = spec.private_dir / layout.COPYING_FILE
        self._pause = min(spec.start_timeout, spec.stall_timeout, 20) / 4
        self._due = time.monotonic() + self._pause

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._pause
            self._path.write_bytes(os.urandom(8))


def stage(spec: Launch, listings: data.Listings, advance: Callable[[], None]) -> None:
    root = Path(layout.COPIES)
    if (root / "done").exists():  # the container has been restarted in its pod
        return
    for leftover in list(root.glob("*/*")):
        shutil.rmtree(leftover) if leftover.is_dir() and not leftover.is_symlink() else leftover.unlink()
    files = [entry for entries in listings.values() for entry in entries if stat.S_ISREG(entry.mode)]
    size, began = sum(each.size for each in files), time.monotonic()
    on_volume = [entries for path, entries in listings.items() if is_within(path, layout.DATA)]
    metered = sum(traffic.metered_file(entry.size) for entries in on_volume for entry in entries)
    usd = traffic.usd(metered / traffic.GB) if spec.usd_per_hour is not None else 0
    if spec.budget_usd and usd * spec.workers >= spec.budget_usd:
        raise Fatal(too_dear(usd * spec.workers, spec.budget_usd))

    def room() -> int:
        disk = shutil.disk_usage(root)
        return int(disk.free - (disk.used + disk.free) * _KEPT_FREE)  # `total` has blocks that nobody can use

    if size + _FILE_BYTES * len(files) > (most := min(room(), spec.disk_limit or 2**63)):
        raise Fatal(too_large(size, most, usd))
    say(f"copying {', '.join(listings)} to the node's disk: {len(files):,} files, {size / traffic.GB:,.1f} GB")

    def watch() -> None:
        advance()
        if room() < 0:
            raise Fatal(f"training.data: other pods filled the node's disk during the copy. {_advice(usd)}")

    for number, (path, entries) in enumerate(listings.items()):
        copy(Path(layout.SOURCES + path), root / str(number), entries, watch)
    (root / "done").touch()
    say(f"copied in {time.monotonic() - began:.0f} s")


def _advice(usd: float) -> str:
    price = f", at ${usd:,.2f} an epoch for each reader" if usd else ""
    return f"Use nodes with a larger disk, as with diskGiB, or take it out of training.data to read it in place{price}"


def too_large(size: int, room: int, usd: float) -> str:
    sizes = f"{size / traffic.GB:,.1f} GB, but a pod has room for {max(room, 0) / traffic.GB:,.1f} GB"
    return f"training.data: {sizes} on its node's disk. {_advice(usd)}"


def too_dear(usd: float, budget_usd: float) -> str:
    return f"training.data: copying it to every pod costs ${usd:,.2f}, and budgetUsd is {budget_usd:g}. Raise that"


def copy(source: Path, target: Path, entries: list[Entry], advance: Callable[[], None]) -> None:
    """Links stay links, and so lead where they did. `target` exists, and keeps its inode."""

    def copy_piece(piece: tuple[Entry, int]) -> None:
        entry, offset = piece
        reading = os.open(f"{source}{entry.name}", os.O_RDONLY)
        writing = os.open(f"{target}{entry.name}", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            end = min(offset + _PIECE, entry.size)
            while offset < end and (block := os.pread(reading, min(_BLOCK, end - offset), offset)):
                offset += os.pwrite(writing, block, offset)
            now = os.fstat(reading)
        finally:
            os.close(reading)
            os.close(writing)
        if offset < end or (now.st_size, now.st_mtime_ns) != (entry.size, entry.time):
            raise Fatal(f"training.data: {source}{entry.name} changed while it was copied".replace(layout.SOURCES, ""))

    for entry in entries:
        if stat.S_ISDIR(entry.mode):
            os.makedirs(f"{target}{entry.name}", exist_ok=True)
        elif stat.S_ISLNK(entry.mode):
            os.symlink(os.readlink(f"{source}{entry.name}"), f"{target}{entry.name}")
    files = [entry for entry in entries if stat.S_ISREG(entry.mode)]
    for _ in at_once(copy_piece, ((each, at) for each in files for at in range(0, each.size or 1, _PIECE)), _THREADS):
        advance()
    for entry in files:
        os.chmod(f"{target}{entry.name}", entry.mode & 0o777 | 0o600)
        os.utime(f"{target}{entry.name}", ns=(entry.time, entry.time))
