"""The callback that runs after all of the script's own: it resumes a fit, records its epochs and checkpoints it."""

from __future__ import annotations

import time
from typing import Any

import keras

from . import curves, files, identity, inheritance, speed, state, task, termination
from .checkpoint import Checkpoint
from .devices import replicas
from .meetings import Meetings
from .memory import Memory
from .peers import control
from .replay import Replay

_SNAPSHOTS = ("variables", "others", "metrics", "callback weights")


class Keeper(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, call: int, step: int, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        """`step` counts the batches of earlier fits."""
        super().__init__()
        self.epochs: Any = None  # set once Keras has made its iterator
        self.meetings = Meetings()
        self._step: Any = None
        self._validation: Any = None  # its batches, which Keras drops before `on_train_end`
        self._validates = options.get("validation_data") is not None or bool(options.get("validation_split"))
        self._last_epoch = options.get("epochs", 1)
        self._checkpoint = Checkpoint(call, identity.of_fit(model, options, callbacks) if task.IS_LEAD else {})
        self._fit, self.saved = self._checkpoint.number, self._checkpoint.load()
        if self.saved:
            inheritance.adapt_progress(self.saved, self._checkpoint, self._last_epoch)
        self._replay, self._memory = Replay(model, options), Memory(model, callbacks)
        self._loggers = [each for each in callbacks if isinstance(each, keras.callbacks.CSVLogger)]
        self._rates: list[float] | None = None  # as the script has set them
        self._epoch, self.step = options.get("initial_epoch", 0), step  # both as of the last end of an epoch
        self._epoch_began = 0  # the step function's count of batches at that moment
        self._trained: dict[str, Any] | None = None  # the state between an epoch's batches and its validation

    def restore_files(self) -> None:
        """Before the callbacks open them."""
        self._checkpoint.restore_files()

    def on_train_begin(self, logs: Any = None) -> None:
        files.recent.clear()
        self._memory.note_begin()
        self._replay.follow(self.epochs)
        self._step = step = self.model.train_function
        self._epoch_began = step.batches
        step.begin_fit()
        if self.saved or replicas().count > 1:
            step.create_variables(self.epochs.source.spec)
        self._rates = inheritance.rates(self.model, [])
        if self.saved:
            self._resume(self.saved)
        else:
            state.copy_from_lead("the start of fit", [*self._variables(), *self._others()])
        if task.IS_LEAD and not (self.saved and self.saved["finished"]):
            self._checkpoint.drop_later()
            curves.forget_after(self._fit, self._epoch)

    def _variables(self) -> list[Any]:
        return state.variables(self.model, self._step.optimizers)

    def _others(self) -> list[Any]:
        return list(self._step.others([*self._variables(), *self.model.metrics_variables]))

    def _resume(self, saved: dict[str, Any]) -> None:
        if self._checkpoint.is_inherited:
            inheritance.adapt_values(saved, self.model, self._step.optimizers)
        if not state.fits(self._variables(), saved["variables"]):
            task.fail(
                f"Checkpoint {self._fit} is of another model than the script has built this time, so its weights "
                "cannot be used. Remove resumeFrom, or start afresh with `tfeks retry --from-scratch`."
            )
        self._epoch, self.step = saved["epoch"], saved["step"]
        if saved["finished"]:
            task.note(f"fit {self._fit} had already finished; restored its result")
        elif saved["batch"]:
            task.note(f"fit {self._fit} resumed after batch {saved['batch']} of epoch {self._epoch + 1}")
        else:
            task.note(f"fit {self._fit} resumed after epoch {self._epoch}")
        self._replay.skip_epochs(self.epochs, saved)
        if not saved["batch"]:
            self._replay.end(saved, reading=bool(self.epochs.steps_per_epoch) and not saved["finished"])
        self._restore(saved)

    def _restore(self, saved: dict[str, Any]) -> None:
        state.write(self._variables(), saved["variables"])
        others, metrics = self._others(), state.metric_variables(self.model)
        if state.fits(others, saved["others"]):
            state.write(others, saved["others"])
        if "metrics" in saved and state.fits(metrics, saved["metrics"]):
            state.write(metrics, saved["metrics"])
            self._step.place_metrics(saved["metrics"], here=task.IS_LEAD or saved["finished"])
        self._memory.write(saved["callbacks"], saved["callback weights"])

    def before_batch(self) -> None:
        """Of training or of validation. The script's callbacks have all seen the batch before."""
        if self.saved:
            self._rejoin_epoch(self.saved)
        if not self._trained and (batches := self.epochs.num_batches):
            speed.note_epochs(self._epoch + (self._step.batches - self._epoch_began) / batches, self._last_epoch)
        if self._step.batches == self._epoch_began:
            termination.hold()
        elif not self._model.stop_training:  # on JAX `model` would fetch the weights from the step
            due = task.IS_LEAD and not self._trained and self._checkpoint.is_due(in_epoch=True)
            due, ending = self.meetings.between_batches(due)
            if due or ending:
                began = time.monotonic()
                logs = None if self._trained else self._step.shared_logs(self._step.logs, going_on=True)
                self._save(self._trained or self._state(logs), began, ending=ending)

    def _rejoin_epoch(self, saved: dict[str, Any]) -> None:
        """The callbacks have begun this epoch for the second time, so what that has changed is put back."""
        self.saved = None
        if saved["batch"]:
            self.epochs.skip_batches(saved["batch"])
            self._replay.end(saved, reading=True)
            self._restore(saved)
            self._epoch_began, self._step.logs = self._step.batches - saved["batch"], saved["logs"]
            termination.hold()

    def after_batches(self, logs: Any) -> None:
        """Callbacks may swap the weights for the validation, so SIGTERM then saves this state."""
        self._step.report_speed()
        self._step.meter.stop()
        if self._validates:
            self._trained = self._state(state.as_numpy(dict(logs)))

    def on_test_end(self, logs: Any = None) -> None:
        self._replay.validations += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        inheritance.note_training()
        self._epoch, self._replay.epoch, self._trained = epoch + 1, self._replay.epoch + 1, None
        self.step, self._epoch_began = self.step + self._step.batches - self._epoch_began, self._step.batches
        ending = self.meetings.after_epoch(self.model)
        self._validation = getattr(self.model, "_eval_epoch_iterator", None)
        speed.note_epochs(self._epoch, self._last_epoch)
        if task.IS_LEAD:
            curves.record(self._fit, self._epoch, self.step, logs or {}, state.checksum(self.model))
        if not self.model.stop_training and (ending or self._checkpoint.is_due(in_epoch=False)):
            self._save(self._state(), time.monotonic(), ending=ending)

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
            self.on_test_end()
            if task.IS_LEAD:
                curves.record_validation(figures, weights)

    def finish(self) -> None:
        self._save(self._state(finished=True), time.monotonic(), ending=False)

    def _state(self, logs: Any = None, *, finished: bool = False) -> dict[str, Any]:
        if not task.IS_LEAD:
            return {"logs": logs}
        return {
            "epoch": self._epoch,
            "batch": self._step.batches - self._epoch_began,  # of the next epoch
            "step": self.step,
            "finished": finished,
            "last_epoch": self._last_epoch,
            "logs": logs,
            "variables": state.snapshot(self._variables()),
            "roles": inheritance.roles(self.model, self._step.optimizers),
            "rates": self._rates,
            "others": state.snapshot(self._others()),
            "metrics": state.snapshot(state.metric_variables(self.model)),
            "callbacks": self._memory.data(finished=finished),
            "callback weights": self._memory.weights(),
            **self._replay.state(),
        }

    def _save(self, saved: dict[str, Any], began: float, *, ending: bool) -> None:
        if task.IS_LEAD and not termination.passed:
            saved = saved | {key: state.as_numpy(saved[key]) for key in _SNAPSHOTS}
            self._checkpoint.save(saved, [*files.recent, *(each.filename for each in self._loggers)], began)
        files.recent.clear()
        if ending:
            control.gather("the last checkpoint")  # once a worker has left, the others are soon restarted
            termination.passed = True
            termination.release()
