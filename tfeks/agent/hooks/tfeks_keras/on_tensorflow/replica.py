"""One replica while its step is traced or run eagerly, and the sums that it shares with the others.

A step is divided in one of two ways:

    own rows      The whole step runs on the replica's rows, and its loss counts by its share of the batch. That is
                  exact only for losses and metrics that take one row at a time, but nothing large is exchanged.
    whole batch   Every replica runs the step on the whole batch, and only the calls of the model are divided. Each
                  gets the same loss, so they count equally.

Either way the gradient is the weighted sum of the replicas' gradients.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

from .. import task
from . import collectives, compiling
from .devices import replicas

_current = threading.local()


@dataclass
class Usage:
    """What a step turns out to use, beside the model."""

    optimizers: list[Any]
    generators: list[Any] = field(default_factory=list)  # that draw for the whole batch, on every replica alike
    bucket_ends: set[str] = field(default_factory=set)  # the operation that gives each bucket its last gradient
    graph: Any = None  # in which gradients are applied


class Figure(NamedTuple):
    """A number that a layer makes of its rows, such as a loss that it adds."""

    owner: Any
    mean: float  # over the replicas
    total: float
    used: float


@dataclass
class Probe:
    """What the check sees of one step. Under it no gradient is applied."""

    gradients: list[tuple[Any, Any]] = field(default_factory=list)  # each with its variable
    outputs: list[tuple[Any, Any]] = field(default_factory=list)  # each with its layer, as the calls end
    figures: dict[Any, Figure] = field(default_factory=dict)
    slices: dict[Any, Any] = field(default_factory=dict)  # by key: each replica's rows in a sparse gradient


@dataclass
class Replica:
    model: Any
    kind: str  # train or test
    usage: Usage
    number: int = 0  # among this worker's
    count: int = 1  # over all workers
    own_rows: bool = False
    probe: Probe | None = None
    divided: bool = False  # at this point of the step, tensors hold only this replica's rows
    applying: bool = False
    shrunk: set[int] = field(default_factory=set)  # the optimizers whose scaled loss has been divided by `count`
    sparse: int = 0  # gradients so far
    _sums: int = 0
    _timing: bool = False

    @property
    def index(self) -> int:
        return int(replicas().first + self.number)

    @property
    def share(self) -> Any:
        """Of the rows that have been divided last."""
        return replicas().shares[self.number].read_value()

    @contextmanager
    def inside(self, *, divided: bool) -> Iterator[None]:
        before, self.divided = self.divided, divided
        try:
            yield
        finally:
            self.divided = before

    @contextmanager
    def timed(self, inputs: list[Any]) -> Iterator[list[Any]]:
        """Counts as communication the time from the last of `inputs` to the last of what is added to the list."""
        results: list[Any] = []
        is_timed = not (self._timing or self.number or tf.executing_eagerly()) and replicas().can_time
        before, self._timing = self._timing, True
        yield results
        self._timing = before
        if is_timed:
            with tf.device("CPU:0"):
                times = []
                for awaited in (inputs, results):
                    with tf.control_dependencies(awaited):
                        times.append(tf.timestamp())
                replicas().communicated.assign_add(times[1] - times[0], read_value=False)

    def totals(self, values: list[Any], weight: Any = None) -> list[Any]:
        """Each tensor's sum over the replicas. They go in one message, since each costs a round trip.

        With a `weight` they are a bucket of gradients.
        """
        narrow = all(value.dtype in (tf.float16, tf.bfloat16, tf.float32, tf.bool) for value in values)
        shapes = [value.shape if value.shape.is_fully_defined() else tf.shape(value) for value in values]
        sizes = [math.prod(s) if isinstance(s, tf.TensorShape) else tf.reduce_prod(s) for s in shapes]
        flat = tf.concat(
            [tf.cast(tf.reshape(value, [-1]), tf.float32 if narrow else tf.float64) for value in values], 0
        )
        is_bucket = weight is not None
        pieces = tf.split(self.total(flat * tf.cast(weight, flat.dtype) if is_bucket else flat, is_bucket), sizes)
        return [
            tf.ensure_shape(tf.cast(tf.reshape(piece, shape), value.dtype), value.shape)
            for piece, shape, value in zip(pieces, shapes, values)
        ]

    def total(self, flat: Any, is_bucket: bool = False) -> Any:
        """Of a vector. Its gradient is one such sum too, to any order."""
        return tf.custom_gradient(lambda value: (self.add(value, is_bucket), self.backward))(flat)

    def backward(self, upstream: Any) -> Any:
        """The gradient of a sum over the replicas."""
        if not self.own_rows:
            return self.total(upstream)
        share = tf.cast(self.share, upstream.dtype)
        return tf.math.divide_no_nan(self.total(upstream * share), share)

    def add(self, flat: Any, is_bucket: bool = False) -> Any:
        """The same, with no gradient."""
        group, eager = replicas(), tf.executing_eagerly()
        self._sums += 1
        if group.strategy:
            # Local replicas take turns. Unless all have got this far, TensorFlow may make one's earlier operations
            # wait for another's later ones, which wait for this sum. Meanwhile they must not mix what add_loss got.
            added = [(layer, list(layer._losses)) for layer in self._layers]
            merged = tf.distribute.get_replica_context().merge_call(_add_eagerly if eager else lambda *_: None, (flat,))
            for layer, losses in added:
                layer._losses[:] = losses
            if eager:
                return tf.identity(merged)
        name = None if eager or not flat.shape.is_fully_defined() else (self.kind, self._sums)
        # On the ring a bucket need not wait for the small sums of the layers before it. XLA could tie two orders up.
        is_apart = is_bucket and name and not group.has_nccl and not compiling.is_wanted(self.model)
        lanes = group.lanes[self.number][1:] if is_apart else group.lanes[self.number][:1]
        order = lanes[self._sums % len(lanes)]
        with self.timed([flat]) as results:
            nccl = group.has_nccl and not eager
            results.append(collectives.total(flat, collectives.REPLICA_GROUP, self.count, name, order, nccl=nccl))
        return results[0]

    @functools.cached_property
    def _layers(self) -> list[Any]:
        return list(self.model._flatten_layers())


def _add_eagerly(strategy: Any, values: Any) -> Any:
    """A collective operation would block the first local replica before the next has had its turn."""
    with tf.device("CPU:0"):
        local = tf.add_n(strategy.experimental_local_results(values))
        return collectives.total(local, collectives.WORKER_GROUP, task.WORKERS, None) if task.WORKERS > 1 else local


def current() -> Replica | None:
    """None outside a step, and while Keras only works out shapes."""
    replica: Replica | None = getattr(_current, "replica", None)
    return None if replica is None or in_symbolic_scope() else replica


def dividing() -> Replica | None:
    """The replica, if others hold the rest of the rows at this point."""
    replica = current()
    return replica if replica and replica.divided and replica.count > 1 else None


@contextmanager
def running(replica: Replica) -> Iterator[None]:
    _current.replica = replica
    try:
        with replica.inside(divided=replica.own_rows):
            yield
    finally:
        _current.replica = None
