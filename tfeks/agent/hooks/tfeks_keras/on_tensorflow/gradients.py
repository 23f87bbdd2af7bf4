"""From each replica's gradients to the whole batch's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from .. import steps, task
from ..patches import wrap
from . import findings
from .devices import replicas
from .replica import Replica, current

_BUCKET = 1_000_000  # numbers, in one message of gradients
_DIGIT = 1 << 16  # an index travels as two digits, each exact in 32-bit floating point


def install() -> None:
    wrap(tf.GradientTape, "gradient", _gradient)
    for name in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer"):
        if kind := getattr(keras.optimizers, name, None):
            wrap(kind, "apply", _apply)
    wrap(keras.optimizers.LossScaleOptimizer, "scale_loss", _scale_loss)
    keras.optimizers.Optimizer._all_reduce_sum_gradients = lambda _, pairs: pairs  # Keras's own, over a worker's GPUs


def _gradient(gradient: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """A step that has the whole batch gets whole gradients, to clip or combine as it likes."""
    replica = current()
    if replica is None or replica.divided:
        return gradient(*arguments, **options)
    with replica.inside(divided=True):  # for layers that compute their forward pass again
        found = gradient(*arguments, **options)
    return tf.nest.pack_sequence_as(found, _combined(replica, tf.nest.flatten(found)))


def _scale_loss(scale: Callable[..., Any], optimizer: Any, loss: Any) -> Any:
    """Until they are averaged, gradients are as many times too large as there are replicas, and 16 bits overflow."""
    if (replica := current()) is None or replica.count == 1:
        return scale(optimizer, loss)
    replica.shrunk.add(id(optimizer))
    return scale(optimizer, loss) / replica.count


def _apply(apply: Callable[..., Any], optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    """Ahead of clipping, accumulation and the check for overflow, which must all see the whole batch's gradient."""
    replica = current()
    if replica is None and replicas().count > 1:
        steps.refuse_own_loop()
    if replica is None or replica.applying:
        return apply(optimizer, grads, trainable_variables)
    grads = _combined(replica, list(grads)) if replica.own_rows else grads
    if id(optimizer) in replica.shrunk:
        grads = [None if each is None else tf.math.scalar_mul(replica.count, each) for each in grads]
    if replica.probe:
        variables = trainable_variables or getattr(optimizer, "inner_optimizer", optimizer)._trainable_variables
        replica.probe.gradients += zip(variables, grads)
        return None
    if optimizer not in replica.usage.optimizers:
        replica.usage.optimizers.append(optimizer)
    if not tf.executing_eagerly():
        replica.usage.graph = tf.compat.v1.get_default_graph()
    replica.applying = True
    try:
        return apply(optimizer, grads, trainable_variables)
    finally:
        replica.applying = False


def _combined(replica: Replica, gradients: list[Any]) -> list[Any]:
    sparse = {i: each for i, each in enumerate(gradients) if isinstance(each, tf.IndexedSlices)}
    dense = {i: each for i, each in enumerate(gradients) if each is not None and i not in sparse}
    keys = [(replica.kind, id(replica.model), replica.sparse + n) for n in range(len(sparse))]
    replica.sparse += len(sparse)
    counts = [tf.shape(each.indices) for each in sparse.values()]
    if counts and replica.count > 1:
        counts = replica.totals([tf.pad(each, [[replica.index, replica.count - 1 - replica.index]]) for each in counts])
    if replica.probe:
        replica.probe.slices.update(zip(keys, (each.numpy().tolist() for each in counts)))
    if replica.count == 1 or not (sparse or dense):
        return gradients

    weight = replica.share if replica.own_rows else tf.constant(1 / replica.count, tf.float64)
    message = []
    for slices, sizes in zip(sparse.values(), counts):
        digits = tf.cast(tf.stack([slices.indices // _DIGIT, slices.indices % _DIGIT]), tf.float32)
        around = [tf.reduce_sum(sizes[: replica.index]), tf.reduce_sum(sizes[replica.index + 1 :])]
        message.append(tf.pad(digits, [[0, 0], around]))
        message.append(tf.pad(_weighted(slices.values, weight), [around] + [[0, 0]] * (slices.values.shape.rank - 1)))
    wholes = {}
    with replica.timed([*dense.values(), *message]) as results:
        for bucket in _buckets(dense):
            if not tf.executing_eagerly():
                replica.usage.bucket_ends.add(max((dense[i].op for i in bucket), key=lambda op: op._id).name)
            sums = replica.totals([_wide(dense[i]) for i in bucket], weight=weight)
            wholes.update({i: tf.cast(total, dense[i].dtype) for i, total in zip(bucket, sums)})
            results.append(sums[0])
        totals = iter(sums := replica.totals(message) if message else [])
        results += sums[:1]
    for (i, slices), sizes, key in zip(sparse.items(), counts, keys):
        wholes[i] = _joined(slices, next(totals), next(totals), sizes, key)
    return [wholes.get(i) for i in range(len(gradients))]


def _buckets(gradients: dict[int, Any]) -> Iterator[list[int]]:
    """The last layers' come first, so that they travel while the backward pass goes on."""
    bucket, size = [], 0
    for i in reversed(gradients):
        bucket.append(i)
        size += gradients[i].shape.num_elements() or 0
        if size >= _BUCKET:
            yield bucket
            bucket, size = [], 0
    if bucket:
        yield bucket


def _wide(gradient: Any) -> Any:
    return tf.cast(gradient, tf.float64 if gradient.dtype == tf.float64 else tf.float32)


def _weighted(gradient: Any, weight: Any) -> Any:
    wide = _wide(gradient)
    return wide * tf.cast(weight, wide.dtype)


def _joined(own: Any, digits: Any, values: Any, sizes: Any, key: Any) -> Any:
    """The slices that one process would have. Optimizers square each slice by itself, so which are added matters.

    A lookup for each row gives the replicas' slices one after another. One that all rows share, as of positions in
    a text, gives their sum. The check knows which it is. Without it, equal indices have to do as the sign.
    """
    high, low = tf.unstack(tf.cast(digits, own.indices.dtype), 2)
    indices, within = high * _DIGIT + low, tf.ragged.range(sizes).flat_values
    same_lookup = findings.read(key) if task.EXACT else tf.reduce_all(indices == tf.gather(indices, within))
    places = tf.where(same_lookup, within, tf.range(tf.reduce_sum(sizes)))
    size = tf.where(same_lookup, tf.reduce_max(sizes), tf.reduce_sum(sizes))
    values = tf.cast(tf.math.unsorted_segment_sum(values, places, size), own.dtype)
    return tf.IndexedSlices(values, tf.math.unsorted_segment_max(indices, places, size), own.dense_shape)
