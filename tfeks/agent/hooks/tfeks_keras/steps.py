"""What a step is to the rest of the package. It stands where Keras expects its own step function."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NoReturn

from . import speed, task
from .feeding.batches import Batch
from .feeding.feed import Feed


class Step:
    own_rows = False  # each replica's metrics count only its rows

    def __init__(self, model: Any, kind: str, plain: Callable[..., Any]) -> None:
        """`kind` is train or test, and `plain` is Keras's function."""
        self.model, self.kind, self._plain = model, kind, plain
        self.batches = 0
        self.logs: Any = {}  # of the latest batch
        self.optimizers: list[Any] = []  # that it has turned out to use
        self.meter = speed.Meter()
        self._is_warm = False

    def begin_fit(self) -> None:
        self._is_warm = False
        self.meter.stop()

    def create_variables(self, spec: Any) -> None:
        """Those that Keras would leave to the first step."""

    def others(self, known: list[Any]) -> list[Any]:
        """Variables that it uses and Keras does not list."""
        return []

    def place_metrics(self, totals: list[Any], *, here: bool) -> None:
        """After every replica has been given them. They must count only once."""

    def shared_logs(self, logs: Any, *, going_on: bool) -> dict[str, Any]:
        """The whole batches' figures, and the very same on every worker, so that callbacks decide alike."""
        raise NotImplementedError

    def communicated(self) -> float | None:
        """For how many seconds so far, if that is known."""
        raise NotImplementedError

    def report_speed(self) -> None:
        if self.kind == "train" and self.meter.is_running:
            self.meter.report(self.communicated())

    def _begin_execution(self) -> None:
        """The first of a fit compiles, and is not measured."""
        task.pulse()
        if self._is_warm and not self.meter.is_running:
            self.meter.start(self.communicated() or 0)
        elif self.meter.is_due:
            self.report_speed()
        self._is_warm = True

    def _take(self, batches: Feed) -> Batch:
        began = time.perf_counter()
        batch = next(batches)
        self.meter.waited += self._idle(time.perf_counter() - began)
        self.meter.rows += batch.rows
        return batch

    def _idle(self, seconds: float) -> float:
        """For how much of that wait the devices have had nothing to do."""
        return seconds


def refuse_own_loop() -> NoReturn:
    task.fail(
        "The script applies gradients outside model.fit, in a loop of its own or with train_on_batch. "
        "strategy: keras distributes only fit, so each worker would train alone. Move the step into the "
        "model's train_step, or use strategy: all-reduce with tf.distribute, or strategy: jax."
    )
