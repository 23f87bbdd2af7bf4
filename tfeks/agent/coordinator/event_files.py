"""The scalars in a script's TensorBoard files, read by hand since the image may have neither TensorBoard nor protobuf.

A file is a row of TFRecords, each an `Event` of tensorflow/core/util/event.proto.
"""

from __future__ import annotations

import heapq
import itertools
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_FOLDERS, _ENTRIES, _ENTRIES_PER_FOLDER = 300, 20_000, 2000  # a dataset may be unpacked beside the logs
_NOT_THIS_TRY = ("earlier", "attempts", "__pycache__")
_SPLITS = {"validation": "val_", "valid": "val_", "val": "val_", "eval": "eval_", "test": "test_"}  # a folder each
_NO_METRIC = re.compile(r"hp_metric|evaluation_.*_vs_iterations")  # Lightning's placeholder, and Keras's repeat
_LARGEST_EVENT = 2**16  # larger ones are pictures and graphs
_EVENTS_AT_ONCE = 20_000
_NUMBERS = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}  # by DataType


def find(roots: Sequence[Path], since: float) -> list[Path]:
    """The oldest first. A file from before `since` came with the code, or with another run's checkpoints."""
    found, folders, seen = [], [(1, str(root)) for root in roots], 0
    for _ in range(_FOLDERS):
        if not folders or seen > _ENTRIES:
            break
        rivals, folder = heapq.heappop(folders)  # one among hundreds of its kind is a dataset's, and comes last
        with suppress(OSError), os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, _ENTRIES_PER_FOLDER))
            inner = [each for each in entries if each.is_dir(follow_symlinks=False) and each.name not in _NOT_THIS_TRY]
            for each in inner:
                heapq.heappush(folders, (rivals * len(inner), each.path))
            seen += len(entries)
            files = [each for each in entries if "tfevents" in each.name and each.is_file(follow_symlinks=False)]
            found += [(each.stat().st_mtime, Path(each.path)) for each in files]
    return [path for changed, path in sorted(found) if changed >= since]


class EventFile:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._prefix = _SPLITS.get(path.parent.name.lower(), "")

    def new_rows(self) -> list[dict[str, Any]]:
        """As lines of metrics.jsonl. An event that is half written waits for the next call."""
        rows: list[dict[str, Any]] = []
        with suppress(OSError):
            if (size := self._path.stat().st_size) <= self._offset:
                return []
            with self._path.open("rb") as file:
                while len(rows) < _EVENTS_AT_ONCE:
                    file.seek(self._offset)
                    length = int.from_bytes(file.read(12)[:8], "little")
                    if not length or self._offset + length + 16 > size:
                        break
                    self._offset += length + 16
                    with suppress(ValueError, IndexError, TypeError, struct.error):  # it is no event
                        if length <= _LARGEST_EVENT and (row := self._row(file.read(length))):
                            rows.append(row)
        return rows

    def _row(self, content: bytes) -> dict[str, Any]:
        event, row = dict(_fields(content)), {}
        for _, each in _fields(event.get(5, b"")):
            value = dict(_fields(each))
            tag = str(value.get(1, b""), "utf-8", "replace")
            if (number := _scalar(value)) is not None and not _NO_METRIC.fullmatch(tag):
                row[self._prefix + re.sub(r"^epoch_(?=.)", "", tag)] = number  # Keras writes epoch_loss
        return {**row, "step": int(event.get(2, 0))} if row else {}


def _scalar(value: dict[int, Any]) -> float | None:
    """PyTorch writes a `simple_value`, and TensorFlow a tensor without dimensions."""
    tensor = dict(_fields(value.get(8, b"")))
    form, content = ("<f", value[2]) if 2 in value else (_NUMBERS.get(tensor.get(1, 0)), None)
    content = content or tensor.get(4) or tensor.get(5) or tensor.get(6)
    if not form or not content or tensor.get(2):
        return None
    (number,) = struct.unpack(form, content)
    return float(f"{number:.7g}" if form == "<f" else number)  # 0.1, and not 0.10000000149


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Protobuf's wire format: each field's number, with its integer or its bytes."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        size, at = ({1: 8, 5: 4}[key & 7], at) if key & 7 in (1, 5) else _varint(message, at)
        yield key >> 3, message[at : at + size] if key & 7 else size
        at += size if key & 7 else 0


def _varint(message: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number, shift, at = number | (message[at] & 127) << shift, shift + 7, at + 1
        if message[at - 1] < 128:
            return number, at
