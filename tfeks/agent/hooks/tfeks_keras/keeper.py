"""The callback that runs after all of the script's own: it resumes a fit, records its epochs and checkpoints it."""

from __future__ import annotations

from typing import Any

import keras

from . import curves, files, state, task
from .checkpoint import Checkpoint
from .cluster import control
from .devices import replicas
from .step import mean_logs


class Keeper(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, fit: int, step: int, last_epoch: int, callbacks: list[Any]) -> None:
        """`step` counts the batches of earlier fits."""
        super().__init__()
        self.fit, self.step = fit, step
        self.epochs: Any = None  # set once Keras has made its iterator
        self._step: Any = None
        self._validation: Any = None  # its batches, which Keras drops before `on_train_end`
        self._batches = 0  # the step function's count when `step` was last brought up to date
        self._checkpoint = Checkpoint(fit)
        self._last_epoch = last_epoch
        self.saved = self._checkpoint.load()
        if self.saved and last_epoch > self.saved["last_epoch"]:  # a run with `resumeFrom` that asks for more
            self.saved["finished"] = False
        self._memory = state.Memory(callbacks)
        self._loggers = [each for each in callbacks if isinstance(each, keras.callbacks.CSVLogger)]
        self._epoch = self._done = 0  # the next epoch's number, and how many this fit has trained

    def restore_files(self) -> None:
        """Before the callbacks open them."""
        self._checkpoint.restore_files()

    def on_train_begin(self, logs: Any = None) -> None:
        files.recent.clear()
        self._step = self.model.train_function
        self._batches = self._step.batches
        if self.saved or replicas().count > 1:
            self._step.create_variables(self.epochs.spec)
        group = state.variables(self.model, self._step.optimizers)
        if not self.saved:
            state.copy_from_lead("the start of fit", group)
        else:
            self._resume(self.saved, group)
        if task.IS_LEAD and not (self.saved and self.saved["finished"]):
            self._checkpoint.drop_later()
            curves.forget_after(self.fit, self._epoch)

    def _resume(self, saved: dict[str, Any], group: list[Any]) -> None:
        if [tuple(variable.shape) for variable in group] != [value.shape for value in saved["variables"]]:
            task.fail(
                f"The checkpoint of fit {self.fit} is of another model than the script has built this time. A "
                "restarted script must make the same calls of fit, on the same models. Change training.name to "
                "start afresh."
            )
        state.write(group, saved.pop("variables"))
        self._memory.write(saved["callbacks"])
        self._epoch, self._done, self.step = saved["epoch"], saved["done"], saved["step"]
        if saved["finished"]:
            task.note(f"fit {self.fit} had already finished; restored its result")
        else:
            task.note(f"fit {self.fit} resumed after epoch {self._epoch}")
            self.epochs.skip(self._done)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._done = epoch + 1, self._done + 1
        self.step, self._batches = self.step + self._step.batches - self._batches, self._step.batches
        self.model.stop_training = any(control.gather("the end of an epoch", bool(self.model.stop_training)))
        self._validation = getattr(self.model, "_eval_epoch_iterator", None)
        if task.IS_LEAD:
            curves.record(self.fit, self._epoch, self.step, logs or {}, state.checksum(self.model))
            if self._checkpoint.is_due() and not self.model.stop_training:
                self.save(finished=False)

    def on_train_end(self, logs: Any = None) -> None:
        """Validates weights that no epoch has, such as the moving average that Keras has just put in."""
        validation, self._validation = self._validation, None
        if validation is None:
            return
        weights = state.checksum(self.model) if task.IS_LEAD else 0
        if not control.from_lead("the end of fit", task.IS_LEAD and curves.is_validated(weights)):
            self.model._eval_epoch_iterator = validation
            figures = self.model.evaluate(_use_cached_eval_dataset=True, return_dict=True, verbose=0)
            del self.model._eval_epoch_iterator
            if task.IS_LEAD:
                curves.record_validation(figures, weights)

    def save(self, *, finished: bool) -> None:
        progress = {"epoch": self._epoch, "done": self._done, "step": self.step, "finished": finished}
        progress["last_epoch"] = self._last_epoch
        values = state.read(state.variables(self.model, self._step.optimizers))
        changed = [*files.recent, *(each.filename for each in self._loggers)]
        self._checkpoint.save({**progress, "variables": values, "callbacks": self._memory.read()}, changed)
        files.recent.clear()


class SharedLogs(keras.callbacks.Callback):  # type: ignore[misc]
    """Runs first, so that the callbacks that look at each batch's figures see the same ones on every worker."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        logs.update(mean_logs(logs))

    on_test_batch_end = on_train_batch_end


class SharedStop(keras.callbacks.Callback):  # type: ignore[misc]
    """When a callback stops one worker in the middle of an epoch, as a time limit would, all of them stop."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_training = any(control.gather("the end of a batch", bool(self.model.stop_training)))

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_evaluating = any(control.gather("the end of a batch", bool(self.model.stop_evaluating)))
