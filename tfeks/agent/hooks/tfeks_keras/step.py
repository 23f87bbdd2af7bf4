"""One step of `fit` or `evaluate`, on every replica. It stands where Keras expects its own step function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from . import combine, feed, task
from .cluster import control
from .devices import copies, replicas


class Step:
    def __init__(self, model: Any, kind: str, plain: Callable[[Any], Any]) -> None:
        self._model, self._kind, self._plain = model, kind, plain
        self._functions: list[tuple[Any, Callable[..., Any]]] = []
        self.optimizers: list[Any] = []
        self.batches = 0

    def __call__(self, batches: Any) -> Any:
        task.pulse()
        if isinstance(batches, feed.Feed):
            logs = self._run(batches.spec, next(batches))
            for batch in itertools.islice(batches, self._model.steps_per_execution - 1):
                logs = self._run(batches.spec, batch)
        elif replicas().count > 1:  # test_on_batch, which each worker does by itself
            return self._plain(batches)
        else:
            with combine.running(combine.Replica(0, self._kind, self.optimizers)):
                logs = self._plain(batches)
        self.batches += self._model.steps_per_execution
        return logs

    def create_variables(self, spec: Any) -> None:
        if replicas().count > 1:
            self._function(spec)
        elif self._model.run_eagerly:
            _build_symbolically(self._model, spec)
        else:  # Keras traces its own step only when it first runs
            self._trace(spec)

    def _run(self, spec: Any, batch: feed.Batch) -> Any:
        function, group = self._function(spec), replicas()
        if batch.rows >= group.count:
            return function(*batch.tensors)
        # A replica without a row must still take part. It borrows one, with no share, and forgets what that changed.
        idle = [n for n in range(len(group.devices)) if group.first + n >= batch.rows]
        layers = [layer for layer in self._model._flatten_layers() if not getattr(layer, "synchronized", False)]
        changing = [
            *(each for layer in layers for each in layer._non_trainable_variables),
            *self._model.metrics_variables,
        ]
        before = [(copies(each)[n], tf.identity(copies(each)[n])) for each in changing for n in idle]
        logs = function(*batch.tensors)
        for variable, value in before:
            variable.assign(value)
        return logs

    def _function(self, spec: Any) -> Callable[..., Any]:
        for known, function in self._functions:
            if known is spec or known == spec:
                return function
        if replicas().strategy and self._model.run_eagerly:
            task.fail("run_eagerly=True cannot use several GPUs in one worker. Remove it, or give each worker one GPU.")
        if replicas().strategy or self._model.run_eagerly:
            _build_symbolically(self._model, spec)
        function = functools.partial(self._step, spec) if self._model.run_eagerly else self._trace(spec)
        if any(len(copies(weight)) != len(replicas().devices) for weight in self._model.trainable_weights):
            task.fail("The model has variables that were made outside Keras, which cannot be copied to several GPUs.")
        self._functions.append((spec, function))
        return function

    def _trace(self, spec: Any) -> Any:
        """Also creates every variable that the step needs, without running it."""
        step = tf.autograph.experimental.do_not_convert(lambda *tensors: self._step(spec, *tensors))
        return tf.function(step, feed.tensor_specs(spec)).get_concrete_function()

    def _step(self, spec: Any, *tensors: Any) -> Any:
        return replicas().run(lambda number: self._replica_step(number, feed.pack(spec, list(tensors))))

    def _replica_step(self, number: int, batch: Any) -> Any:
        with tf.device("CPU:0"):
            shard, share = _shard(batch, replicas().first + number, replicas().count)
        replicas().shares[number].assign(share)
        with combine.running(combine.Replica(number, self._kind, self.optimizers)):
            return getattr(self._model, f"{self._kind}_step")(shard)


def _shard(batch: Any, replica: int, count: int) -> tuple[Any, Any]:
    """A replica's rows and their fraction of the batch. The first replicas take one more where they do not divide."""
    first = next(part for part in tf.nest.flatten(batch) if part is not None and part.shape.rank != 0)
    rows = first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
    size = rows // count + tf.cast(replica < rows % count, tf.int32)
    start = tf.minimum(replica * (rows // count) + tf.minimum(replica, rows % count), rows - 1)
    taken = tf.maximum(size, 1)

    def take(part: Any) -> Any:
        if part is None or part.shape.rank == 0:
            return part
        if isinstance(part, tf.SparseTensor):
            corner, extent = [start] + [0] * (part.shape.rank - 1), tf.concat([[taken], tf.shape(part)[1:]], axis=0)
            piece = tf.sparse.slice(part, tf.cast(corner, tf.int64), tf.cast(extent, tf.int64))
            piece.set_shape([None, *part.shape[1:]])
            return piece
        piece = part[start : start + taken]
        if isinstance(part, tf.Tensor) and part.shape.rank and part.shape[0] and part.shape[0] % count == 0:
            piece.set_shape([part.shape[0] // count, *part.shape[1:]])
        return piece

    return tf.nest.map_structure(take, batch), tf.cast(size / rows, tf.float32)


def _build_symbolically(model: Any, spec: Any) -> None:
    """Creates the variables without a step. A model with its own `train_step` may have no `call` to do it with."""
    known = tf.nest.map_structure(lambda part: part if hasattr(part, "dtype") else None, spec)
    with suppress(*([Exception] if type(model).train_step is not keras.Model.train_step else [])):
        model._symbolic_build(data_batch=known)


def mean_logs(logs: Any) -> Any:
    """The same figures on every worker, so that callbacks decide alike."""
    reports = control.gather("the end of a batch", tf.nest.map_structure(np.asarray, dict(logs)))
    return tf.nest.map_structure(_mean, *reports)


def _mean(*values: Any) -> Any:
    mean = np.mean(values, axis=0)
    return mean if mean.ndim else float(mean)
