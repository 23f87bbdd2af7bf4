"""What workers must decide together between batches: to stop, or to write a checkpoint."""

from __future__ import annotations

import time
from typing import Any

import keras

from . import termination
from .peers import control

_INTERVAL = 0.25  # seconds. A meeting costs a round trip, so quick batches go without


class Meetings:
    def __init__(self) -> None:
        self._stride = self._left = 1  # batches
        self._met = time.monotonic()

    def between_batches(self, due: bool) -> tuple[bool, bool]:
        """Whether worker 0 wants a checkpoint, and whether any worker has got SIGTERM."""
        self._left -= 1
        if self._left > 0:
            return False, False
        now = time.monotonic()
        stride = max(1, min(2 * self._stride, int(_INTERVAL * self._stride / max(now - self._met, 1e-9))))
        reports = control.gather("the end of a batch", (stride, due, termination.asked))
        self._stride = self._left = reports[0][0]
        self._met = now
        return reports[0][1], any(asked for _, _, asked in reports)

    def after_epoch(self, model: Any) -> bool:
        """Whether any worker has got SIGTERM."""
        self._stride, self._left, self._met = 1, 1, time.monotonic()
        return self.agree_to_stop(model, "stop_training", "the end of an epoch")

    def agree_to_stop(self, model: Any, flag: str, occasion: str) -> bool:
        reports = control.gather(occasion, (bool(getattr(model, flag)), termination.asked))
        stop, asked = map(any, zip(*reports))
        setattr(model, flag, stop)
        self._left = 1 if asked else self._left
        return asked


class SharedLogs(keras.callbacks.Callback):  # type: ignore[misc]
    """Runs first, so that the callbacks that look at each batch's figures see those of the whole batch."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        logs.update(self.model.train_function.shared_logs(logs, going_on=True))

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        logs.update(self.model.test_function.shared_logs(logs, going_on=True))


class SharedStop(keras.callbacks.Callback):  # type: ignore[misc]
    """When a callback stops one worker in the middle of an epoch, as a time limit would, all of them stop."""

    def __init__(self, meetings: Meetings) -> None:
        super().__init__()
        self._meetings = meetings

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._meetings.agree_to_stop(self.model, "stop_training", "the end of a batch")

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self._meetings.agree_to_stop(self.model, "stop_evaluating", "the end of a batch")
