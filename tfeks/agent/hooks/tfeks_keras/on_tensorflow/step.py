"""One step of `fit` or `evaluate`, on every replica."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import refusals, state, steps, task
from ..feeding import batches, tensors
from ..feeding.batches import Batch
from ..feeding.feed import BLOCK_BYTES, Feed
from ..peers import control
from . import check, draws, own_rows
from .devices import copies, replicas, unknown
from .function import Function
from .measuring import untraced
from .replica import Probe, Replica, Usage, running
from .rows import Rows, Window, with_rows


class Step(steps.Step):
    def __init__(self, model: Any, kind: str, plain: Callable[[Any], Any]) -> None:
        super().__init__(model, kind, plain)
        self.own_rows = replicas().count > 1 and (not task.EXACT or own_rows.is_exact(model, kind))
        self.usage = Usage(self.optimizers)
        self._checked_rows = 0
        self._after_callbacks = True
        self._functions: list[Function] = []
        draws.prepare(kind)

    def __call__(self, feed: Any) -> Any:
        if not isinstance(feed, Feed):  # such as test_on_batch, which each worker does by itself
            if replicas().count > 1:
                return self._plain(feed)
            with running(Replica(self.model, self.kind, self.usage)):
                return self._plain(feed)
        self._begin_execution()
        function = self._function(feed.spec)
        feed.divides = self._divides
        alike = [self._take(feed)]
        for _ in range(self.model.steps_per_execution - 1):
            try:
                batch = self._take(feed)
            except StopIteration:
                break
            if not self._goes_with(alike, batch):
                self._run(function, alike)
                alike = []
            alike.append(batch)
        self._run(function, alike)
        self.batches += self.model.steps_per_execution
        return self.logs

    def begin_fit(self) -> None:
        super().begin_fit()
        self._checked_rows = 0

    def create_variables(self, spec: Any) -> None:
        if replicas().count == 1 and self.model.run_eagerly:
            _build_symbolically(self.model, spec)
        self._function(spec)

    def others(self, known: list[Any]) -> list[Any]:
        return unknown(self.usage.graph, known)

    def place_metrics(self, totals: list[Any], *, here: bool) -> None:
        if self.own_rows:
            own_rows.place_metrics(self.model, totals, here=here)

    def shared_logs(self, logs: Any, *, going_on: bool) -> dict[str, Any]:
        self._after_callbacks = True
        if self.own_rows:
            return state.as_numbers(own_rows.pooled_logs(self.model, logs, going_on=going_on))
        return dict(control.from_lead("the end of a batch", state.as_numbers(logs)))

    def communicated(self) -> float | None:
        is_known = replicas().count == 1 or (replicas().can_time and not self.model.run_eagerly)
        return float(replicas().communicated) if is_known else None

    def _divides(self, rows: int) -> bool:
        return self.own_rows and rows >= replicas().count

    def _is_unchecked(self, batch: Batch) -> bool:
        """A batch of one row shows little."""
        return task.EXACT and replicas().count > 1 and self._checked_rows < min(batch.rows, 2)

    def _goes_with(self, alike: list[Batch], batch: Batch) -> bool:
        """Into one call of TensorFlow. The answer is the same on every worker."""
        first = alike[0]
        is_usual = batch.rows >= replicas().count and not self._is_unchecked(first) and not self.model.run_eagerly
        forms = [(each.rows, each.first, list(map(np.shape, each.data))) for each in (first, batch)]
        return is_usual and forms[0] == forms[1] and batch.size * (len(alike) + 1) <= BLOCK_BYTES

    def _run(self, function: Function, alike: list[Batch]) -> None:
        *earlier, batch = alike
        if replicas().count > 1:
            if not batch.rows or (self.own_rows and not batch.is_even):
                task.fail(
                    "A batch cannot be divided among the workers: it is empty, or its parts differ in their first "
                    "dimension. Every input, target and weight needs one row for each example."
                )
            if self._after_callbacks and self.usage.generators:  # one worker alone may have drawn, say for samples
                state.copy_from_lead("a step", [each.state for each in self.usage.generators])
            self._after_callbacks = False
        run = functools.partial(function.run, batch)
        if self._is_unchecked(batch):
            self._checked_rows = batch.rows
            whole = tensors.pack(function.spec, tensors.converted(function.kinds, batches.whole(batch).data))
            check.check(self, whole, batch.rows, function.graph, run)
        if earlier:
            function.run_all(earlier)
        self.logs = self.divided(run, batch.rows)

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

    def on_replica(
        self, batch: Any, number: int, count: int, probe: Probe | None = None, window: Window | None = None
    ) -> Any:
        """With a `count` of 1 it is the step of one process."""
        replica = Replica(self.model, self.kind, self.usage, number, count, self.own_rows, probe)
        if self.own_rows and count > 1:
            with tf.device("CPU:0"):
                batch = Rows(replica, with_rows(batch)[0], window).take(batch)
        with running(replica):
            return getattr(self.model, f"{self.kind}_step")(batch)

    def _function(self, spec: Any) -> Function:
        for function in self._functions:
            if function.spec is spec or function.spec == spec:
                return function
        self._functions.append(self._divided_function(spec) if replicas().count > 1 else Function(self, spec, 1))
        return self._functions[-1]

    def _divided_function(self, spec: Any) -> Function:
        refusals.check_layers(self.model)
        if replicas().strategy and self.model.run_eagerly:
            task.fail("run_eagerly=True cannot use several GPUs in one worker. Remove it, or give each worker one GPU.")
        is_usual = self.kind == "train" and getattr(self.model.train_step, "__func__", None) is keras.Model.train_step
        if replicas().strategy or self.model.run_eagerly or is_usual:  # a step that creates variables is traced twice
            _build_symbolically(self.model, spec)
        try:
            function = Function(self, spec, replicas().count)
        except Exception as error:
            Function(self, spec, 1)  # an error here is the script's own
            refusals.refuse_division(self.kind, error)
        if any(len(copies(weight)) != len(replicas().devices) for weight in self.model.trainable_weights):
            task.fail("The model has variables that were made outside Keras, which cannot be copied to several GPUs.")
        return function


def _build_symbolically(model: Any, spec: Any) -> None:
    """Creates the variables without a step, if it can: a model with its own `train_step` may have no `call`.

    Keras drops every assignment meanwhile, so a tf.function of the script's must not keep what it traces here.
    """
    known = tf.nest.map_structure(lambda part: part if hasattr(part, "dtype") else None, spec)
    with suppress(Exception), untraced():
        model._symbolic_build(data_batch=known)
