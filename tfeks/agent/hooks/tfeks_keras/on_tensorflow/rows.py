"""Taking a replica's rows out of a batch, and putting the replicas' rows together again."""

from __future__ import annotations

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from ..feeding.tensors import KINDS
from . import findings
from .devices import replicas
from .replica import Figure, Replica

_RIDERS = ("_keras_mask", "_keras_logits")  # attributes of a tensor that layers and losses read


def with_rows(tree: Any) -> list[Any]:
    return [part for part in keras.tree.flatten(tree) if isinstance(part, KINDS) and part.shape.rank != 0]


def _carried(tensor: Any) -> dict[str, Any]:
    return {name: getattr(tensor, name) for name in _RIDERS if getattr(tensor, name, None) is not None}


def replaced(tree: Any, old: list[Any], new: list[Any]) -> Any:
    by_id = dict(zip(map(id, old), new))
    return keras.tree.map_structure(lambda part: by_id.get(id(part), part), tree)


def cut(part: Any, start: Any, count: Any, known: int | None) -> Any:
    """`known` is `count`, if that is the same in every batch."""
    if isinstance(part, tf.SparseTensor):
        corner, extent = [start] + [0] * (part.shape.rank - 1), tf.concat([[count], tf.shape(part)[1:]], axis=0)
        piece = tf.sparse.slice(part, tf.cast(corner, tf.int64), tf.cast(extent, tf.int64))
        piece.set_shape([known, *part.shape[1:]])
        return piece
    piece = part[start : start + count]
    if isinstance(part, tf.Tensor) and part.shape.rank and known:
        piece.set_shape([known, *part.shape[1:]])
    for name, rider in _carried(part).items():
        setattr(piece, name, rider[start : start + count])
    return piece


class Window(NamedTuple):
    """A worker's tensors have only some of a batch's rows."""

    rows: Any  # of the batch
    first: Any
    known: int | None  # `rows`, if that is the same in every batch


class Rows:
    """The first replicas take one more where the rows do not divide. One with none borrows a row, with no share."""

    def __init__(self, replica: Replica, first: Any, window: Window | None = None) -> None:
        self._replica, index, count = replica, replica.index, replica.count
        if window is None:
            rows = first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
            window = Window(rows, 0, first.shape[0] if first.shape.rank else None)
        self._all, self._first, self._known = window
        self._own = self._all // count + tf.cast(index < self._all % count, tf.int32)
        self._start = index * (self._all // count) + tf.minimum(index, self._all % count)
        self._taken = tf.maximum(self._own, 1)
        replicas().shares[replica.number].assign(tf.cast(self._own / tf.maximum(self._all, 1), tf.float32))

    def take(self, tree: Any) -> Any:
        count, start = self._replica.count, tf.minimum(self._start, self._all - 1) - self._first
        known = self._known // count if self._known and self._known % count == 0 else None
        parts = [part for part in with_rows(tree) if not part.shape.rank or part.shape[0] != 1]  # those broadcast
        return replaced(tree, parts, [cut(part, start, self._taken, known) for part in parts])

    def gather(self, tree: Any, source: str) -> Any:
        """Each replica puts its rows among zeros, and these are added up. `source` is for an error."""
        parts = with_rows(tree)
        if not parts:
            return tree
        tensors = [each for part in parts for each in (part, *_carried(part).values())]
        if not all(isinstance(each, tf.Tensor) and each.dtype != tf.string for each in tensors):
            raise TypeError(f"{source} gives text, or a ragged or sparse tensor, which workers cannot exchange")
        if tf.executing_eagerly() or not all(each.shape[1:].is_fully_defined() for each in tensors):
            widths = tf.stack([tf.size(each) // self._taken for each in tensors])
            message = f"the shape of what {source} gives depends on which rows it gets"
            tf.debugging.assert_equal(self._replica.totals([widths])[0], widths * self._replica.count, message)
        wholes = iter(map(self._reshaped, self._replica.totals(list(map(self._among_zeros, tensors))), tensors))
        gathered = []
        for part in parts:
            gathered.append(next(wholes))
            for name in _carried(part):
                setattr(gathered[-1], name, next(wholes))
        return replaced(tree, parts, gathered)

    def _among_zeros(self, tensor: Any) -> Any:
        own = tf.reshape(tensor, [self._taken, -1])[: self._own]
        return tf.pad(own, [[self._start, self._all - self._start - self._own], [0, 0]])

    def _reshaped(self, whole: Any, own: Any) -> Any:
        shaped = tf.reshape(whole, tf.concat([[-1], tf.shape(own)[1:]], axis=0))
        return shaped if tf.executing_eagerly() else tf.ensure_shape(shaped, [self._known, *own.shape[1:]])


def whole_figure(replica: Replica, layer: Any, name: object, value: Any) -> Any:
    """A number that a layer has made of its rows, as it would be for all rows: the replicas' mean, or their sum."""
    key = (replica.kind, id(layer), name)
    mean = total = value
    if replica.count > 1:
        wide = tf.cast(value, tf.float64)
        share = tf.cast(replica.share, tf.float64)
        mean, total = (tf.cast(each, value.dtype) for each in replica.totals([wide * share, wide * tf.sign(share)]))
        value = tf.where(findings.read(key), total, mean)
    if replica.probe:
        replica.probe.figures[key] = Figure(layer, float(mean), float(total), float(value))
    return value
