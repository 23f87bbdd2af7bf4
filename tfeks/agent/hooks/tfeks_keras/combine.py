"""What happens inside a step so that the replicas, together, compute what one process would on the whole batch.

A replica's loss is a mean over its own rows. Its gradients count in proportion to its share of the batch.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import keras
import tensorflow as tf
from keras.src.losses import loss as losses

from . import cluster, task
from .devices import replicas

_plain = tf.autograph.experimental.do_not_convert  # the script's own tf.function would rewrite our code
_current = threading.local()
_SEED_STRIDE = 1_000_003


@dataclass
class Replica:
    """One replica while its step is traced, or is run eagerly."""

    number: int  # among this worker's
    kind: str
    optimizers: list[Any] = field(default_factory=list)
    sums: int = 0
    applying: bool = False

    @property
    def share(self) -> Any:
        return replicas().shares[self.number].read_value()

    def total(self, value: Any) -> Any:
        self.sums += 1
        group = replicas()
        if group.strategy:
            # Local replicas are traced in turn. Unless all have got this far, TensorFlow may make one's earlier
            # operations wait for another's later ones, which wait for this sum.
            tf.distribute.get_replica_context().merge_call(lambda _: None)
        name = (self.kind, self.sums)
        return cluster.total(value, cluster.REPLICA_GROUP, group.count, name, order=group.shares[self.number])


def current() -> Replica | None:
    return getattr(_current, "replica", None)


@contextmanager
def running(replica: Replica) -> Iterator[None]:
    _current.replica = replica
    if not tf.executing_eagerly() and (graph := tf.compat.v1.get_default_graph()).seed is not None:
        graph.seed += replicas().first  # or tf.random would draw the same noise on every worker
    try:
        yield
    finally:
        _current.replica = None


def install() -> None:
    for name in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer"):
        if kind := getattr(keras.optimizers, name, None):
            kind.apply = _with_summed_gradients(kind.apply)
    losses.reduce_weighted_values = _over_the_whole_batch(losses.reduce_weighted_values)
    keras.metrics.Mean.update_state = _by_share(keras.metrics.Mean.update_state)
    keras.random.SeedGenerator.next = _apart_on_each_replica(keras.random.SeedGenerator.next)
    tf.distribute.ReplicaContext.all_reduce = _across_workers(tf.distribute.ReplicaContext.all_reduce)
    # Keras's own handling of a worker's several GPUs, which the above replaces.
    keras.optimizers.Optimizer._all_reduce_sum_gradients = lambda _, pairs: pairs
    losses.scale_loss_for_distribution = losses.unscale_loss_for_distribution = lambda value: value


def _with_summed_gradients(apply: Callable[..., Any]) -> Any:
    """Ahead of clipping, accumulation and the check for overflow, which must all see the whole batch's gradient."""

    @functools.wraps(apply)
    def wrapper(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        replica = current()
        if replica is None and replicas().count > 1:
            task.fail(
                "The script applies gradients outside model.fit, in a loop of its own or with train_on_batch. "
                "strategy: keras distributes only fit, so each worker would train alone. Move the step into the "
                "model's train_step, or use strategy: all-reduce with tf.distribute."
            )
        if replica is None or replica.applying:
            return apply(self, grads, trainable_variables)
        replica.optimizers.append(self)
        if replicas().count > 1:
            trainable_variables = None if trainable_variables is None else list(trainable_variables)
            known = getattr(self, "inner_optimizer", self)._trainable_variables
            grads = _summed(replica, list(grads), trainable_variables or known)
        replica.applying = True
        try:
            return apply(self, grads, trainable_variables)
        finally:
            replica.applying = False

    return _plain(wrapper)


def _summed(replica: Replica, gradients: list[Any], variables: list[Any]) -> list[Any]:
    """In one message, since each costs a round trip."""
    present = {i: tf.convert_to_tensor(gradient) for i, gradient in enumerate(gradients) if gradient is not None}
    if not present:
        return gradients
    wide = tf.float64 if any(gradient.dtype == tf.float64 for gradient in present.values()) else tf.float32
    sizes = {i: math.prod(variables[i].shape) for i in present}
    flat = tf.concat([tf.cast(tf.reshape(present[i], [size]), wide) for i, size in sizes.items()], axis=0)
    pieces = tf.split(replica.total(flat * tf.cast(replica.share, wide)), list(sizes.values()))
    for i, piece in zip(present, pieces):
        gradients[i] = tf.cast(tf.reshape(piece, variables[i].shape), present[i].dtype)
    return gradients


def _over_the_whole_batch(reduce: Callable[..., Any]) -> Any:
    """Corrects the losses that are not a mean over rows: sums, and means over unmasked or weighted entries."""

    def wrapper(
        values: Any,
        sample_weight: Any = None,
        mask: Any = None,
        reduction: str = "sum_over_batch_size",
        dtype: Any = None,
    ) -> Any:
        loss = reduce(values, sample_weight=sample_weight, mask=mask, reduction=reduction, dtype=dtype)
        replica = current()
        if replica is None or replicas().count == 1 or reduction in (None, "none") or values.shape.rank == 0:
            return loss
        weights = mask
        if reduction == "mean_with_sample_weight":
            weights = losses.apply_mask(sample_weight, mask, dtype=values.dtype, reduction=reduction)
        if reduction == "sum":
            part = tf.constant(1.0)
        elif weights is None:
            return loss
        else:
            divisor = tf.stop_gradient(tf.reduce_sum(tf.cast(weights, tf.float32))) * tf.sign(replica.share)
            part = tf.math.divide_no_nan(divisor, replica.total(divisor))
        return loss * tf.cast(tf.math.divide_no_nan(part, replica.share), loss.dtype)

    return _plain(wrapper)


def _by_share(update: Callable[..., Any]) -> Any:
    """A tracker that is given one number for each batch, such as a loss, gets a part of it from each replica."""

    def wrapper(self: Any, values: Any, sample_weight: Any = None) -> Any:
        replica = current()
        if replica and replicas().count > 1 and sample_weight is None and getattr(values, "shape", None) == ():
            sample_weight = replica.share
        return update(self, values, sample_weight=sample_weight)

    return _plain(wrapper)


def _apart_on_each_replica(draw: Callable[..., Any]) -> Any:
    """Or every replica would use the same dropout masks."""

    def wrapper(self: Any, ordered: bool = True) -> Any:
        seed, replica = draw(self, ordered), current()
        if replica is None:
            return seed
        return seed + tf.constant([(replicas().first + replica.number) * _SEED_STRIDE % 2**30, 0], seed.dtype)

    return _plain(wrapper)


def _across_workers(all_reduce: Callable[..., Any]) -> Any:
    """What `BatchNormalization(synchronized=True)` calls."""

    def wrapper(self: Any, reduce_op: Any, value: Any, options: Any = None) -> Any:
        replica = current()
        if replica is None or replicas().count == 1:
            return all_reduce(self, reduce_op, value, options)
        is_mean = str(getattr(reduce_op, "value", reduce_op)).upper() == "MEAN"

        @tf.custom_gradient  # type: ignore[untyped-decorator]
        def reduce(tensor: Any) -> Any:
            share = tf.cast(replica.share, tensor.dtype)
            weight = share if is_mean else tf.sign(share)

            def gradient(upstream: Any) -> Any:
                return tf.math.divide_no_nan(replica.total(upstream * share) * weight, share)

            return replica.total(tensor * weight), gradient

        return tf.nest.map_structure(reduce, value)

    return _plain(wrapper)
