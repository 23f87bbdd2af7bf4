"""Means and variances over the whole batch, for layers that hold only a replica's rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import tensorflow as tf

from .. import task
from ..patches import wrap
from .replica import Replica, current, dividing


def install() -> None:
    wrap(keras.layers.BatchNormalization, "_moments", _moments)
    wrap(tf.distribute.ReplicaContext, "all_reduce", _all_reduce)


def _moments(moments: Callable[..., Any], layer: Any, inputs: Any, mask: Any) -> Any:
    replica = dividing()
    if replica is None or not (task.EXACT or layer.synchronized):
        return moments(layer, inputs, mask)
    if mask is None:
        own = tf.nn.moments(inputs, list(layer._reduction_axes))
        size = tf.size(inputs, tf.int64) // tf.size(own[0], tf.int64)
    else:
        own = moments(layer, inputs, mask)
        size = tf.math.count_nonzero(tf.broadcast_to(mask, tf.shape(inputs)[:-1]))
    pair = tf.reshape(tf.stack(own), [2, -1])
    return tf.unstack(_combined(replica, pair, size, fixed_mean=mask is None and _fixes_the_mean()))


def _combined(replica: Replica, pair: Any, size: Any, *, fixed_mean: bool) -> Any:
    """From each replica's means and variances of `size` numbers, with one message each way.

    It is in 64 bits, so that the square of a large mean does not swallow a small variance.
    """

    def forward(pair: Any) -> Any:
        mean, variance = tf.unstack(tf.cast(pair, tf.float64))
        weight = tf.cast(size, tf.float64) * tf.cast(tf.sign(replica.share), tf.float64)
        message = weight * tf.concat([tf.ones_like(mean), mean, variance + mean**2], 0)
        count, sums, squares = tf.split(replica.add(message), 3)
        mean, part = tf.math.divide_no_nan(sums, count), tf.cast(tf.math.divide_no_nan(weight, count), pair.dtype)
        both = tf.stack([mean, tf.math.divide_no_nan(squares, count) - mean**2])
        return tf.cast(both, pair.dtype), functools.partial(backward, tf.stop_gradient(part))

    def backward(part: Any, upstream: Any) -> Any:
        of_mean, of_variance = tf.split(replica.backward(tf.reshape(upstream, [-1])), 2)
        offset = tf.stop_gradient(pair[0] - whole[0]) if fixed_mean else pair[0] - whole[0]
        return part * tf.stack([of_mean + 2 * offset * of_variance, of_variance])

    whole = tf.custom_gradient(forward)(pair)
    return whole


@functools.cache
def _fixes_the_mean() -> bool:
    """Whether `tf.nn.moments` takes the mean for a constant in the variance's second derivative, as in 2.17."""

    def curvature() -> float:
        values = tf.constant([0.0, 1.0])
        with tf.GradientTape() as outer:
            outer.watch(values)
            with tf.GradientTape() as inner:
                inner.watch(values)
                variance = tf.nn.moments(values, [0])[1]
            slope = inner.gradient(variance, values)
        return float(outer.gradient(slope, values)[0])

    with ThreadPoolExecutor() as pool:  # outside the step's graph and tapes
        return pool.submit(curvature).result() > 0.5


def _all_reduce(all_reduce: Callable[..., Any], context: Any, reduce_op: Any, value: Any, options: Any = None) -> Any:
    """What `keras.ops.moments(synchronized=True)` calls."""
    replica = dividing()
    if replica is None:
        return value if current() else all_reduce(context, reduce_op, value, options)
    is_mean = str(getattr(reduce_op, "value", reduce_op)).upper() == "MEAN"
    weight = replica.share if is_mean else tf.sign(replica.share)
    parts = [tf.convert_to_tensor(each) for each in tf.nest.flatten(value)]
    return tf.nest.pack_sequence_as(value, replica.totals([each * tf.cast(weight, each.dtype) for each in parts]))
