"""A batch or some of its rows, and which rows are whose."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from .. import peers, task
from ..devices import replicas


class Batch(NamedTuple):
    rows: int  # of the whole batch's shortest part
    is_even: bool  # all parts have that many
    size: int  # the whole batch's, in bytes
    data: Any  # a tree of arrays or tensors
    first: int | None = None  # the row at which `data` begins, if it has only some
    fingerprint: int = 0

    @property
    def held(self) -> range:
        return range(self.rows) if self.first is None else range(self.first, self.first + len(_parts(self.data)[0]))


def _parts(data: Any) -> list[Any]:
    return [part for part in keras.tree.flatten(data) if part is not None]


def as_arrays(data: Any) -> Any:
    """Without a copy."""
    return keras.tree.map_structure(lambda part: part._numpy() if hasattr(part, "_numpy") else part, data)


def copied(data: Any) -> Any:
    """For what is read ahead: a script may fill one array again and again."""
    return keras.tree.map_structure(lambda part: part.copy() if isinstance(part, np.ndarray) else part, data)


def describe(data: Any) -> Batch:
    parts = _parts(data)
    lengths = [part.shape[0] for part in parts if part.shape] or [0]
    size = sum(getattr(part, "nbytes", 0) for part in parts)
    return Batch(min(lengths), min(lengths) == max(lengths), size, data)


def fingerprinted(batch: Batch) -> Batch:
    checksum = 0
    for part in _parts(as_arrays(batch.data)):
        is_numbers = isinstance(part, np.ndarray) and part.dtype != object
        content = np.ravel(part).view(np.uint8) if is_numbers else _spelt(part)
        checksum = zlib.crc32(content, zlib.crc32(repr(np.shape(part)).encode(), checksum))
    return batch._replace(fingerprint=checksum)


def _spelt(part: Any) -> bytes:
    return repr(part.tolist()).encode() if isinstance(part, np.ndarray) else pickle.dumps(part)


def rows_of(worker: int, rows: int) -> range:
    """The first replicas take one more where the rows do not divide."""
    group = replicas()
    each, rest = divmod(rows, group.count)
    start, stop = (n * each + min(n, rest) for n in (worker * len(group.devices), (worker + 1) * len(group.devices)))
    return range(start, stop)


def has_rows(batch: Batch) -> bool:
    """Whether every part is a dense array with a row for each example."""
    return batch.is_even and all(isinstance(part, np.ndarray) and part.ndim for part in _parts(as_arrays(batch.data)))


def cut(batch: Batch, wanted: range) -> Batch | None:
    """As many of those rows as it has."""
    held = batch.held
    start, stop = max(held.start, wanted.start), min(held.stop, wanted.stop)
    if start >= stop:
        return None
    if (start, stop) == (held.start, held.stop):
        return batch
    rows = slice(start - held.start, stop - held.start)
    data = keras.tree.map_structure(lambda part: None if part is None else part[rows], as_arrays(batch.data))
    return batch._replace(data=data, first=start)


def joined(pieces: Sequence[Batch]) -> Batch:
    """Several are the whole batch, in order."""
    if len(pieces) == 1:
        return pieces[0]
    trees = [as_arrays(piece.data) for piece in pieces]
    data = keras.tree.map_structure(lambda *parts: None if parts[0] is None else np.concatenate(parts), *trees)
    return pieces[0]._replace(data=data, first=None)


def for_sending(batch: Batch) -> Batch:
    return batch._replace(data=as_arrays(batch.data))


def whole(batch: Batch) -> Batch:
    """From every worker's own rows."""
    return batch if batch.first is None else joined(peers.control.gather("a whole batch", for_sending(batch)))


def exchange(letters: list[Any] | Exception) -> list[Any]:
    """An error in one worker's input is raised in all of them, as the script may catch it."""
    if isinstance(letters, Exception):
        cause = f"on worker {task.INDEX}, the input raised {type(letters).__name__}: {letters}"
        peers.data.gather("the next batch", RuntimeError(cause))
        raise letters
    received = peers.data.exchange("the next batch", letters)
    for error in (each for each in received if isinstance(each, Exception)):
        raise error
    return received


def gather(value: Any) -> list[Any]:
    return exchange(value if isinstance(value, Exception) else [value] * task.WORKERS)
