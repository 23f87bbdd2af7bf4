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

from . import check, draws, feed, own_rows, refusals, state, task
from .cluster import control
from .devices import copies, replicas
from .measuring import untraced
from .replica import Probe, Replica, Usage, running
from .rows import Rows, with_rows


class Step:
    def __init__(self, model: Any, kind: str, plain: Callable[[Any], Any]) -> None:
        self.model, self.kind, self._plain = model, kind, plain
        self.own_rows = replicas().count > 1 and (not task.EXACT or own_rows.is_exact(model, kind))
        self.usage = Usage()
        self.checked_rows = 0
        self.batches = 0
        self.logs: Any = {}  # of the latest batch
        self._after_callbacks = True
        self._functions: list[tuple[Any, Callable[..., Any]]] = []
        draws.prepare(kind)

    def __call__(self, batches: Any) -> Any:
        task.pulse()
        if isinstance(batches, feed.Feed):
            self.logs = self._run(batches.spec, next(batches))
            for batch in itertools.islice(batches, self.model.steps_per_execution - 1):
                self.logs = self._run(batches.spec, batch)
        elif replicas().count > 1:  # test_on_batch, which each worker does by itself
            return self._plain(batches)
        else:
            with running(Replica(self.model, self.kind, self.usage)):
                self.logs = self._plain(batches)
        self.batches += self.model.steps_per_execution
        return self.logs

    def create_variables(self, spec: Any) -> None:
        if replicas().count > 1:
            self._function(spec)
        elif self.model.run_eagerly:
            _build_symbolically(self.model, spec)
        else:  # Keras traces its own step only when it first runs
            self._trace(spec, 1)

    def shared_logs(self, logs: Any, *, going_on: bool) -> dict[str, Any]:
        """The whole batches' figures, and the very same on every worker, so that callbacks decide alike."""
        self._after_callbacks = True
        if self.own_rows:
            logs = own_rows.pooled_logs(self.model, logs, going_on=going_on)
        logs = state.as_numpy(dict(logs))
        logs = keras.tree.map_structure(lambda value: value.item() if isinstance(value, np.generic) else value, logs)
        return logs if self.own_rows else dict(control.from_lead("the end of a batch", logs))

    def _run(self, spec: Any, batch: feed.Batch) -> Any:
        if not batch.rows or (self.own_rows and not batch.is_even):
            task.fail(
                "A batch cannot be divided among the workers: it is empty, or its parts differ in their first "
                "dimension. Every input, target and weight needs one row for each example."
            )
        run = functools.partial(self._function(spec), *batch.tensors)
        if self._after_callbacks and self.usage.generators:  # one worker alone may have drawn, say to sample images
            state.copy_from_lead("a step", [each.state for each in self.usage.generators])
        self._after_callbacks = False
        if task.EXACT and self.checked_rows < min(batch.rows, 2):  # a batch of one row shows little
            self.checked_rows = batch.rows
            check.check(self, feed.pack(spec, batch.tensors), batch.rows, getattr(run.func, "graph", None), run)
        return self.divided(run, batch.rows)

    def divided(self, run: Callable[[], Any], rows: int) -> Any:
        """A replica without a row must still take part, and forgets what its borrowed one has changed."""
        group = replicas()
        if rows >= group.count or not self.own_rows:
            return run()
        changing = list(self.model.metrics_variables)
        if not task.EXACT:
            layers = [layer for layer in self.model._flatten_layers() if not getattr(layer, "synchronized", False)]
            changing += [each for layer in layers for each in layer._non_trainable_variables]
        idle = [n for n in range(len(group.devices)) if group.first + n >= rows]
        before = [(copies(each)[n], tf.identity(copies(each)[n])) for each in changing for n in idle]
        logs = run()
        for variable, value in before:
            variable.assign(value)
        return logs

    def on_replica(self, batch: Any, number: int, count: int, probe: Probe | None = None) -> Any:
        """With a `count` of 1 it is the step of one process."""
        replica = Replica(self.model, self.kind, self.usage, number, count, self.own_rows, probe)
        if self.own_rows and count > 1:
            with tf.device("CPU:0"):
                batch = Rows(replica, with_rows(batch)[0]).take(batch)
        with running(replica):
            return getattr(self.model, f"{self.kind}_step")(batch)

    def _function(self, spec: Any) -> Callable[..., Any]:
        for known, function in self._functions:
            if known is spec or known == spec:
                return function
        refusals.check_layers(self.model)
        if replicas().strategy and self.model.run_eagerly:
            task.fail("run_eagerly=True cannot use several GPUs in one worker. Remove it, or give each worker one GPU.")
        is_usual = self.kind == "train" and getattr(self.model.train_step, "__func__", None) is keras.Model.train_step
        if replicas().strategy or self.model.run_eagerly or is_usual:  # a step that creates variables is traced twice
            _build_symbolically(self.model, spec)
        function = functools.partial(self._step, spec, replicas().count)
        if not self.model.run_eagerly:
            try:
                function = self._trace(spec, replicas().count)
            except Exception as error:
                self._trace(spec, 1)  # an error here is the script's own
                refusals.refuse_division(self.kind, error)
        if any(len(copies(weight)) != len(replicas().devices) for weight in self.model.trainable_weights):
            task.fail("The model has variables that were made outside Keras, which cannot be copied to several GPUs.")
        self._functions.append((spec, function))
        return function

    def _trace(self, spec: Any, count: int) -> Any:
        """Also creates every variable that the step needs, without running it."""
        step = tf.autograph.experimental.do_not_convert(lambda *tensors: self._step(spec, count, *tensors))
        return tf.function(step, feed.tensor_specs(spec)).get_concrete_function()

    def _step(self, spec: Any, count: int, *tensors: Any) -> Any:
        return replicas().run(lambda number: self.on_replica(feed.pack(spec, list(tensors)), number, count))


def _build_symbolically(model: Any, spec: Any) -> None:
    """Creates the variables without a step, if it can: a model with its own `train_step` may have no `call`.

    Keras drops every assignment meanwhile, so a tf.function of the script's must not keep what it traces here.
    """
    known = tf.nest.map_structure(lambda part: part if hasattr(part, "dtype") else None, spec)
    with suppress(Exception), untraced():
        model._symbolic_build(data_batch=known)
