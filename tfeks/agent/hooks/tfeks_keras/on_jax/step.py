"""Keras's own step, compiled for `DataParallel`'s layouts: the batch by rows, and the state on every device."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import state, steps, task
from ..feeding import batches
from ..feeding.batches import Batch
from ..feeding.feed import Feed
from ..peers import control
from .devices import local, replicas

_MOST_TIMED = 1 << 23  # numbers
tracing: list[Step] = []


class Step(steps.Step):
    def __init__(self, model: Any, kind: str, plain: Callable[..., Any]) -> None:
        super().__init__(model, kind, plain)
        self._function: Callable[..., Any] = self._step
        if model.jit_compile and not model.run_eagerly:
            layouts = replicas().everywhere if replicas().count > 1 else None
            self._function = jax.jit(self._step, donate_argnums=0, out_shardings=layouts)
        self._state: Any = None  # as the latest step has left it
        self._running: Any = None  # an output of that step, while it may be under way
        self._lag: float | None = None  # from handing over a step to its end
        self._was_idle = True

    def __call__(self, given: Any, feed: Any) -> Any:
        if feed is None:  # see `Epochs`
            return self.logs, given
        if not isinstance(feed, Feed):  # such as test_on_batch, which each worker does by itself
            return self._plain(given, feed)
        self._begin_execution()
        feed.divides = _divides
        state_ = given
        for number in range(self.model.steps_per_execution):
            self._was_idle = self._running is None or self._running.is_ready()
            try:
                batch = self._take(feed)
            except StopIteration:
                if number:
                    break
                self._give_back(given)
                raise
            state_ = self._run(state_, batch, feed.spec)
        self.batches += self.model.steps_per_execution
        return self.logs, state_

    def _give_back(self, given: Any) -> None:
        """Keras has taken the state out of the model, and will put back the one that it has noted."""
        names = ["trainable", "non_trainable", *["optimizer"] * (self.kind == "train"), "metrics"]
        self.model._jax_state = {f"{name}_variables": part for name, part in zip(names, given)}

    def _run(self, given: Any, batch: Batch, spec: Any) -> Any:
        group = replicas()
        given = given if given is self._state else self._taken_over(given)
        data = jax.tree.map(functools.partial(_on_devices, batch), _tree(spec, batch.data))
        logs, self._state = self._function(given, data)
        self.logs = jax.tree.map(local, logs) if group.count > 1 else logs
        self._running = next((each for each in jax.tree.leaves(self.logs) if isinstance(each, jax.Array)), None)
        if self._lag is None and self.meter.is_running:
            began = time.perf_counter()
            jax.block_until_ready(self._running)
            self._lag = time.perf_counter() - began
        return self._state

    def _taken_over(self, given: Any) -> Any:
        """A step reuses its state's memory. An array that is in two variables, as after `use_ema`, is copied."""
        self._state = None  # and with it the other devices' copies
        seen = {id(each._value) for each in getattr(self.model.optimizer, "variables", ())}

        def take(value: Any) -> Any:
            own = value.copy() if id(value) in seen else value
            seen.add(id(value))
            return replicas().replicated(own) if replicas().count > 1 and not _is_replicated(own) else own

        return jax.tree.map(take, given)

    def _step(self, given: Any, data: Any) -> Any:
        """A batch whose rows do not divide evenly comes whole, and the compiler divides it with padding."""
        group = replicas()
        if group.count > 1 and self._function != self._step:
            data = jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, group.by_rows) if x.ndim else x, data)
        tracing.append(self)
        try:
            return getattr(self.model, f"{self.kind}_step")(given, data)
        finally:
            tracing.pop()

    def _idle(self, seconds: float) -> float:
        """JAX computes in the background."""
        if self._was_idle:
            return seconds
        return max(0.0, seconds - (self._lag or 0)) if self._running.is_ready() else 0.0

    def shared_logs(self, logs: Any, *, going_on: bool) -> dict[str, Any]:
        return dict(control.from_lead("the end of a batch", state.as_numbers(logs)))

    def communicated(self) -> float:
        """An estimate: what the steps' gradients would take by themselves."""
        return self.batches * self._sum_seconds

    @functools.cached_property
    def _sum_seconds(self) -> float:
        group, numbers = replicas(), sum(int(np.prod(each.shape)) for each in self.model.trainable_variables)
        if group.count == 1 or self.kind != "train" or not numbers:
            return 0.0
        shape = group.count, min(numbers, _MOST_TIMED)
        parts = jax.make_array_from_callback(shape, group.by_rows, lambda _: np.ones((1, shape[1]), np.float32))
        add_up, seconds = jax.jit(lambda each: each.sum(axis=0), out_shardings=group.everywhere), []
        for _ in range(3):
            began = time.perf_counter()
            add_up(parts).block_until_ready()
            seconds.append(time.perf_counter() - began)
        return min(seconds) * numbers / shape[1]


def _tree(spec: Any, data: Any) -> Any:
    """Only the batches of tf.data have a spec, and are flat."""
    if spec is None:
        return data
    from ..feeding import tensors

    return tensors.pack(spec, batches.as_arrays(data))


def _divides(rows: int) -> bool:
    return rows > 0 and rows % replicas().count == 0


def _is_replicated(value: Any) -> bool:
    return isinstance(value, jax.Array) and len(value.sharding.device_set) > 1


def _on_devices(batch: Batch, part: Any) -> Any:
    group = replicas()
    if group.count == 1:
        return jax.device_put(part)
    if batch.first is None and not (_divides(batch.rows) and part.shape[:1] == (batch.rows,)):
        return group.replicated(part)
    start = batches.rows_of(task.INDEX, batch.rows).start - (batch.first or 0)
    each = batch.rows // group.count
    shards = [part[start + n * each : start + (n + 1) * each] for n in range(len(group.devices))]
    shape = batch.rows, *part.shape[1:]
    return jax.make_array_from_single_device_arrays(shape, group.by_rows, jax.device_put(shards, group.devices))
