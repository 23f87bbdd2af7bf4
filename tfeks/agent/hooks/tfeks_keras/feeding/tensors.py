"""A tf.data element as a flat list of tensors, and a dataset as batches."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from .batches import Batch

KINDS = tf.Tensor, tf.RaggedTensor, tf.SparseTensor  # that have rows
untouched = tf.autograph.experimental.do_not_convert


def specs(spec: Any) -> list[Any]:
    return list(tf.nest.flatten(_present(spec), expand_composites=True))


def pack(spec: Any, tensors: Any) -> Any:
    parts = iter(tf.nest.pack_sequence_as(_present(spec), list(tensors), expand_composites=True))
    return tf.nest.pack_sequence_as(spec, [None if _is_none(each) else next(parts) for each in tf.nest.flatten(spec)])


def _is_none(spec: Any) -> bool:
    return type(spec).__name__ in ("NoneTensorSpec", "OptionalSpec")


def _present(spec: Any) -> list[Any]:
    return [part for part in tf.nest.flatten(spec) if not _is_none(part)]


def is_dense(spec: Any) -> bool:
    return all(isinstance(part, tf.TensorSpec) for part in _present(spec))


def of_any_length(spec: Any) -> Any:
    """A dense spec that also fits some of the rows."""

    def relaxed(part: Any) -> Any:
        return part if _is_none(part) or not part.shape.rank else tf.TensorSpec([None, *part.shape[1:]], part.dtype)

    return tf.nest.map_structure(relaxed, spec) if is_dense(spec) else spec


def from_arrays(spec: Any) -> Callable[[Any], list[Any]]:
    """What `from_generator` would make of a batch."""
    types = [each.dtype.as_numpy_dtype for each in specs(spec)]

    def convert(batch: Any) -> list[Any]:
        tf.nest.assert_same_structure(spec, batch, check_types=False)
        return list(map(np.asarray, [part for part in tf.nest.flatten(batch) if part is not None], types))

    return convert


def converted(kinds: list[Any], data: Any) -> list[Any]:
    if not any(isinstance(part, (np.ndarray, np.generic, bytes)) for part in data):
        return list(data)
    with tf.device("CPU:0"):
        return [tf.convert_to_tensor(part, kind.dtype) for part, kind in zip(data, kinds)]


def batches_of(dataset: Any, *, compared: bool) -> Callable[[], Iterator[Batch]]:
    """Each call begins a pass."""

    def describe(batch: Any) -> tuple[Any, ...]:
        absent = type(None), tf.experimental.Optional
        parts = [part for part in tf.nest.flatten(batch) if not isinstance(part, absent)]
        tensors = tf.nest.flatten(parts, expand_composites=True)
        lengths = [_length(part) for part in parts if isinstance(part, KINDS) and part.shape.rank != 0] or [
            tf.constant(0, tf.int64)
        ]
        size = tf.add_n([_bytes(tensor) for tensor in tensors])
        summary = [tf.reduce_min(lengths), tf.reduce_max(lengths), size, _fingerprint(tensors) if compared else 0]
        return tf.stack(summary), *tensors

    def batch(element: Any) -> Batch:
        fewest, most, size, fingerprint = element[0]._numpy().tolist()
        return Batch(fewest, fewest == most, size, list(element[1:]), None, fingerprint)

    def start() -> Iterator[Batch]:
        held = [iter(described)]
        elements = (batch(each) for each in iter(lambda: next(held[0], None), None))
        if not has_lock:
            weakref.finalize(elements, _discard, held).atexit = False
        return elements

    described = tf.data.Dataset.zip((dataset,)).map(untouched(describe))
    has_lock = any(type(each).__name__ == "CacheDataset" and each._filename.numpy() for each in stages(dataset))
    return start


def _discard(held: list[Any]) -> None:
    """Deleting an iterator can wait for its tuning thread to wake, for about as long as the pass has taken."""
    with suppress(RuntimeError):  # Python is ending
        threading.Thread(target=held.clear, name="tfeks-discard", daemon=False).start()


def stages(dataset: Any) -> Iterator[Any]:
    yield dataset
    for source in dataset._inputs():
        yield from stages(source)


def _length(part: Any) -> Any:
    """A Python function's result may turn out to be one number."""
    if isinstance(part, tf.RaggedTensor):
        return part.nrows(tf.int64)
    return tf.reduce_sum(tf.shape(part, tf.int64)[:1])


def _bytes(tensor: Any) -> Any:
    if tensor.dtype == tf.string:
        return tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64))
    return tf.size(tensor, tf.int64) * tensor.dtype.size


def _fingerprint(tensors: list[Any]) -> Any:
    prints = tf.concat([tf.fingerprint(tf.reshape(tensor, [1, -1])) for tensor in tensors], axis=1)
    return tf.bitcast(tf.fingerprint(prints)[0], tf.int64)
