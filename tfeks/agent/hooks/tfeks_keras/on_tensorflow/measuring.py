"""Running a step for the check, and leaving no trace of it."""

from __future__ import annotations

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from .. import state
from ..feeding import feed
from . import draws, rows, tolerance
from .devices import copies, replicas, unknown
from .replica import Probe

if TYPE_CHECKING:
    from .step import Step


class Measured(NamedTuple):
    values: dict[str, Any]  # as `tolerance.differing` takes them, in the order in which they point to a cause
    probe: Probe
    precision: float


@contextmanager
def untraced() -> Iterator[None]:
    """The script's own tf.function neither uses a trace that it has, nor keeps one."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


class Bench:
    def __init__(self, step: Step, batch: Any, all_rows: int, graph: Any) -> None:
        self._step, self._batch, self._all_rows, model = step, batch, all_rows, step.model
        self.rows: int | None = None  # how many of the batch's are used, if not all
        self.variant = 0  # each has other weights
        layers = model._flatten_layers()
        self.mixed = [(each, each.dtype_policy) for each in layers if each.dtype_policy.name.startswith("mixed_")]
        self.widened = False  # those layers compute in 32 bits, whose rounding hides far less
        known = [*state.variables(model, step.usage.optimizers), *model.metrics_variables]
        self._others = unknown(graph, known)
        self._group = [*known, *self._others]
        self._unbuilt = graph is None and not all(layer.built for layer in model._flatten_layers())
        self._saved = [[copy.read_value() for copy in copies(each)] for each in self._group]  # copied only on a write
        self._numbers = [
            (layer, {name: value for name, value in vars(layer).items() if type(value) in (int, float)})
            for layer in model._flatten_layers()
        ]
        self._cleanup = ExitStack()

    def __enter__(self) -> Bench:
        self._cleanup.callback(self._restore)
        self._cleanup.enter_context(untraced())
        self._cleanup.callback(tf.get_logger().setLevel, tf.get_logger().level)
        tf.get_logger().setLevel(logging.ERROR)  # it advises against running eagerly
        # TensorFlow would compile each eager operation into a function, which does not pay for one use.
        feed.settle()
        compile_operations = functools.partial(pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction, context.context()._handle)
        self._cleanup.callback(compile_operations, True)
        compile_operations(False)
        self._cleanup.enter_context(tf.summary.record_if(False))
        if self._unbuilt:
            self._cleanup.enter_context(tf.variable_creator_scope(self._create))
        return self

    def _create(self, create: Callable[..., Any], **arguments: Any) -> Any:
        self._group.append(variable := create(**arguments))
        self._saved.append([variable.read_value()])
        return variable

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def whole(self, shake: float = 0) -> Measured:
        """`shake` changes every weight at random, by about that fraction."""

        def run(batch: Any, probe: Probe) -> Any:
            logs = {}
            replicas().run(lambda number: None if number else logs.update(self._step.on_replica(batch, 0, 1, probe)))
            return logs

        if self._unbuilt:  # no trace has created its weights, and frozen they would all be the same
            run(self._few_rows(), Probe())
            self._unbuilt = False
        return self._measure(run, shake)

    def divided(self) -> Measured:
        step = self._step

        def run(batch: Any, probe: Probe) -> Any:
            def on_replica(number: int) -> Any:
                return step.on_replica(batch, number, replicas().count, Probe() if number else probe)

            logs = step.divided(functools.partial(replicas().run, on_replica), self.rows or self._all_rows)
            return step.shared_logs(logs, going_on=False)

        return self._measure(run, 0)

    def _few_rows(self) -> Any:
        parts = rows.with_rows(self._batch) if self.rows else []
        return rows.replaced(self._batch, parts, [rows.cut(part, 0, self.rows, self.rows) for part in parts])

    def _restore(self) -> None:
        for variable, values in zip(self._group, self._saved):
            for copy, value in zip(copies(variable), values):
                copy.assign(value)
        for layer, numbers in self._numbers:
            vars(layer).update(numbers)
        for layer, policy in self.mixed:
            layer.dtype_policy = policy

    def _measure(self, run: Callable[[Any, Probe], Any], shake: float) -> Measured:
        model, probe = self._step.model, Probe()
        self._restore()
        self._vary_weights(shake)
        for layer, _ in self.mixed * self.widened:
            layer.dtype_policy = "float32"
        model.reset_metrics()
        watched = [*model.weights, *self._others]
        befores = state.snapshot(watched)
        with draws.frozen():
            logs = run(self._few_rows(), probe)

        values: dict[str, Any] = {}
        seen: Counter[str] = Counter()

        def note(name: str, value: Any) -> None:
            seen[name] += 1
            values[f"{name} (number {seen[name]})" if seen[name] > 1 else name] = value

        for figure in probe.figures.values():
            note(f"the loss or figure from {figure.owner.name} ({type(figure.owner).__name__})", figure.used)
        for variable, before, after in zip(watched, befores, state.snapshot(watched)):
            if before.dtype != tf.string and tf.reduce_any(before != after):
                note(f"the variable {_path(variable)}", tolerance.Change(before.numpy(), after.numpy()))
        for name, value in keras.tree.flatten_with_path(state.as_numpy({**model.get_metrics_result(), **logs})):
            note("the loss" if name == ("loss",) else f"the metric {name[0]}", value)
        for variable, gradient in probe.gradients:
            if gradient is not None:
                note(f"the gradient of {_path(variable)}", _gradient(gradient))
        probe.gradients.clear()
        probe.outputs[:] = [(layer, _dense(outputs)) for layer, outputs in probe.outputs]
        return Measured(values, probe, _precision([each for _, outputs in probe.outputs for each in outputs]))

    def _vary_weights(self, shake: float) -> None:
        """Weights that start at zero would hide every layer before them, so they never stay so."""
        for number, weight in enumerate(self._step.model.trainable_weights):
            value = start = copies(weight)[0].read_value()
            if not tf.reduce_any(value != tf.zeros((), value.dtype)):
                value = 0.01 * _noise(start, number, self.variant)
            elif self.variant:
                value *= 1 + 0.05 * _noise(start, number, self.variant)
            if shake:
                value *= 1 + shake * _noise(start, number, -1)
            if value is not start:
                state.write([weight], [value])


def _noise(like: Any, *seed: int) -> Any:
    """With a variance of about one, and the same on every worker."""
    with tf.device("CPU:0"):
        return tf.cast(tf.random.stateless_uniform(like.shape, seed, -1.7, 1.7), like.dtype)


def _path(variable: Any) -> str:
    return str(getattr(variable, "path", None) or variable.name)


def _dense(outputs: Any) -> list[Any]:
    return [each for each in rows.with_rows(outputs) if isinstance(each, tf.Tensor) and each.dtype != tf.string]


def _gradient(gradient: Any) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        return tolerance.Gradient(np.asarray(gradient))
    # An optimizer squares each slice before it adds up those of one row, so the sizes are compared too.
    ids, places = np.unique(gradient.indices, return_inverse=True)
    values = tf.cast(gradient.values, tf.float64)
    sums, squares = (tf.math.unsorted_segment_sum(each, places, len(ids)).numpy() for each in (values, values**2))
    return tolerance.Gradient(np.stack([sums, np.sqrt(squares)]))


def _precision(outputs: list[Any]) -> float:
    """Of the coarsest numbers in the step. Newer GPUs multiply 32-bit numbers as TF32 unless they are told not to."""
    kinds = {each.dtype.name for each in outputs}
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    if any(each.get("compute_capability", ()) >= (8, 0) for each in details):
        kinds |= {"tf32"} if tf.config.experimental.tensor_float_32_execution_enabled() else set()
    return tolerance.precision(kinds)
