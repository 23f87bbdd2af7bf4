"""The step for one form of batch, traced unless the script has asked for `run_eagerly`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from .. import task
from ..feeding import tensors
from ..feeding.batches import Batch
from . import compiling
from .devices import replicas
from .rows import Window

if TYPE_CHECKING:
    from .step import Step


class Function:
    """Making it creates every variable that it needs, without running it."""

    def __init__(self, step: Step, spec: Any, count: int) -> None:
        self._step, self.spec, self._count = step, spec, count
        self._is_windowed = step.own_rows and count > 1 and task.WORKERS > 1 and tensors.is_dense(spec)
        self._given = tensors.of_any_length(spec) if self._is_windowed else spec
        self.kinds = tensors.specs(self._given)
        self._signature = [tf.TensorSpec([2], tf.int32)] * self._is_windowed + self.kinds
        self._call: Any = self._body
        if not step.model.run_eagerly:
            is_whole = bool(step.model.jit_compile) and replicas().count == 1
            traced = tf.function(tensors.untouched(lambda *flat: self._body(*flat)), jit_compile=is_whole)
            self._call = traced.get_concrete_function(*self._signature)
        self.graph = getattr(self._call, "graph", None)

    def run(self, batch: Batch) -> Any:
        return self._call(*self._arguments(batch))

    def run_all(self, alike: list[Batch]) -> None:
        with tf.device("CPU:0"):
            stacked = list(map(tf.stack, zip(*map(self._arguments, alike))))
        self._loop(*stacked)

    def _arguments(self, batch: Batch) -> list[Any]:
        flat = tensors.converted(self.kinds, batch.data)
        return [_window(batch.rows, batch.first or 0), *flat] if self._is_windowed else flat

    @functools.cached_property
    def _loop(self) -> Any:
        def loop(*stacked: Any) -> None:
            def body(n: Any) -> Any:
                with tf.device("CPU:0"):
                    flat = [each[n] for each in stacked]
                self._call(*flat)
                return [n + 1]

            tf.while_loop(lambda n: n < tf.shape(stacked[0])[0], body, [0], parallel_iterations=1)

        signature = [tf.TensorSpec(tf.TensorShape([None]) + each.shape, each.dtype) for each in self._signature]
        return tf.function(tensors.untouched(loop)).get_concrete_function(*signature)

    def _body(self, *flat: Any) -> Any:
        window = None
        if self._is_windowed:
            known = next((each.shape[0] for each in tensors.specs(self.spec) if each.shape.rank), None)
            window, flat = Window(flat[0][0], flat[0][1], known), flat[1:]
        step, count = self._step, self._count
        logs = replicas().run(lambda n: step.on_replica(tensors.pack(self._given, flat), n, count, window=window))
        if count > 1 and not tf.executing_eagerly() and compiling.is_wanted(step.model):
            compiling.mark(tf.compat.v1.get_default_graph(), step.usage.bucket_ends)
        return logs


@functools.lru_cache
def _window(rows: int, first: int) -> Any:
    with tf.device("CPU:0"):
        return tf.constant([rows, first])
