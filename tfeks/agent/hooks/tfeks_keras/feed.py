"""Batches that are known to be the same on every worker, so that their rows can be shared out.

Each worker runs the script's input pipeline. A thread reads ahead and compares fingerprints with the other workers.
Where a batch differs, worker 0 sends its own, so no pipeline can make workers overlap, skip examples or end apart.
"""

from __future__ import annotations

import functools
import queue
import threading
from collections import deque
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import tensorflow as tf

from . import task
from .cluster import Channel

_BLOCK_BATCHES, _BLOCK_BYTES = 16, 1 << 25  # how much is read ahead and compared at once
_channel = Channel("data")
_jobs: queue.SimpleQueue[tuple[Future[list[Batch]], Feed]] = queue.SimpleQueue()
_latest: list[Future[list[Batch]]] = []


class Batch(NamedTuple):
    rows: int  # of its shortest part
    is_even: bool  # all parts have that many
    tensors: list[Any]  # as `pack` takes them


def tensors_of(batch: Any) -> list[Any]:
    return [tensor for tensor in tf.nest.flatten(batch, expand_composites=True) if tensor is not None]


def tensor_specs(spec: Any) -> list[Any]:
    parts = [part for part in tf.nest.flatten(spec) if not _is_none(part)]
    return list(tf.nest.flatten(parts, expand_composites=True))


def pack(spec: Any, tensors: list[Any]) -> Any:
    """The batch that `tensors_of` took apart."""
    specs = tf.nest.flatten(spec)
    parts = iter(tf.nest.pack_sequence_as([s for s in specs if not _is_none(s)], tensors, expand_composites=True))
    return tf.nest.pack_sequence_as(spec, [None if _is_none(each) else next(parts) for each in specs])


def _is_none(spec: Any) -> bool:
    return type(spec).__name__ in ("NoneTensorSpec", "OptionalSpec")


def _parts(batch: Any) -> list[Any]:
    return [part for part in tf.nest.flatten(batch) if not isinstance(part, (type(None), tf.experimental.Optional))]


def _describe(batch: Any) -> tuple[Any, tuple[Any, ...]]:
    """The batch's fewest and most rows, its size in bytes and fingerprint, then its tensors."""
    parts = _parts(batch)
    tensors = tensors_of(parts)
    lengths = [
        part.nrows(tf.int64) if isinstance(part, tf.RaggedTensor) else tf.shape(part, tf.int64)[0]
        for part in parts
        if part.shape.rank != 0
    ] or [tf.constant(0, tf.int64)]
    rows = tf.reduce_min(lengths), tf.reduce_max(lengths)
    size = tf.add_n([tf.size(t, tf.int64) * (64 if t.dtype == tf.string else t.dtype.size) for t in tensors])
    prints = tf.concat([tf.fingerprint(tf.reshape(tensor, [1, -1])) for tensor in tensors], axis=1)
    return tf.stack([*rows, size, tf.bitcast(tf.fingerprint(prints)[0], tf.int64)]), tuple(tensors)


class Source:
    """Stands where Keras expects a dataset."""

    def __init__(self, dataset: Any) -> None:
        self.spec = dataset.element_spec
        self._described = tf.data.Dataset.zip((dataset,)).map(tf.autograph.experimental.do_not_convert(_describe))

    def __iter__(self) -> Feed:
        return Feed(self.spec, iter(self._described))


class Feed:
    def __init__(self, spec: Any, iterator: Any) -> None:
        self.spec, self._iterator = spec, iterator
        self._ready: deque[Batch] = deque()
        self._coming: Future[list[Batch]] | None = None
        self._block = 1
        self._ended = False

    def __iter__(self) -> Feed:
        return self

    def __next__(self) -> Batch:
        if not self._ready:
            self._ready.extend((self._coming or self._order()).result())
            self._coming = None if self._ended else self._order()
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def _order(self) -> Future[list[Batch]]:
        """Only the main thread orders blocks, so every worker reads the same ones in the same sequence."""
        future: Future[list[Batch]] = Future()
        if self._ended:
            future.set_result([])
        else:
            _start_reader()
            _latest[:] = [future]
            _jobs.put((future, self))
        return future

    def read_block(self) -> list[Batch]:
        own = [batch for _, batch in zip(range(self._block), self._iterator)]
        reports = _channel.gather("the next batch", [summary.numpy().tolist() for summary, _ in own])
        summaries, batches = reports[0], [list(tensors) for _, tensors in own]
        if any(report != summaries for report in reports):
            _say_that_batches_differ()
            sent = [[tensor.numpy() for tensor in batch] for batch in batches] if task.IS_LEAD else None
            types = [spec.dtype for spec in tensor_specs(self.spec)]
            batches = [list(map(tf.constant, batch, types)) for batch in _channel.from_lead("the next batch", sent)]
        self._ended = len(summaries) < self._block
        largest = max((size for *_, size, _ in summaries), default=0)
        self._block = max(1, min(self._block * 2, _BLOCK_BATCHES, _BLOCK_BYTES // max(largest, 1)))
        return [Batch(fewest, fewest == most, tensors) for (fewest, most, *_), tensors in zip(summaries, batches)]


def settle() -> None:
    """Waits until nothing is being read."""
    wait(_latest)


@functools.cache
def _start_reader() -> None:
    def read() -> None:
        with tf.device("CPU:0"):
            while True:
                future, feed = _jobs.get()
                try:
                    future.set_result(feed.read_block())
                except Exception as error:
                    future.set_exception(error)

    threading.Thread(target=read, name="tfeks-feed", daemon=True).start()


@functools.cache
def _say_that_batches_differ() -> None:
    if task.IS_LEAD:
        task.note(
            "the input pipeline gives each worker different batches, so worker 0 sends its own to the others. "
            "That is correct but slower; a pipeline with seeds and a fixed order avoids it."
        )
