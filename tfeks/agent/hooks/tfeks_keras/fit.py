"""`fit` and `evaluate`: Keras's own, with our batches, our step and our last callback."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import keras

from . import (
    curves,
    devices,
    ending,
    files,
    peers,
    refusals,
    result,
    seeds,
    speed,
    state,
    task,
    termination,
    vocabularies,
)
from .devices import replicas
from .feeding import sharing, sources
from .keeper import Keeper
from .meetings import Meetings, SharedLogs, SharedStop
from .patches import wrap
from .peers import control

_backend = importlib.import_module(f"{devices.BACKEND}.hooks")
_BATCH_HOOKS = ("on_batch_end", "on_train_batch_end", "on_test_batch_end")
_ONLOOKERS = (keras.callbacks.ProgbarLogger, keras.callbacks.TensorBoard)
_keepers: list[Keeper] = []  # of the fits in progress
_fits = _steps = 0
_calls: list[str] = []  # the calls in progress, such as an evaluate inside a fit
_models: list[Any] = []  # of each


def install() -> None:
    _backend.install(_epochs)
    files.install()
    vocabularies.install()
    for name, wrapper in (
        ("fit", _fit),
        ("evaluate", _evaluate),
        ("predict", _predict),
        ("make_train_function", _make_train_function),
        ("make_test_function", _make_test_function),
        ("_get_metrics_result_or_logs", _results),
    ):
        wrap(keras.Model, name, wrapper)


def _fit(fit: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
    global _fits, _steps
    options = _named(fit, model, arguments, options)
    if not model.compiled:
        return fit(model, **options)  # for Keras's error
    with _together("fit", model), ExitStack() as changes:
        _fits += 1
        speed.begin_fit()
        callbacks = _callbacks(options)
        if not any(isinstance(each, keras.callbacks.History) for each in callbacks):
            callbacks.append(keras.callbacks.History())
        keeper = Keeper(_fits, _steps, model, options, callbacks)
        _keepers.append(keeper)
        changes.callback(_keepers.pop)
        changes.callback(termination.release)
        if keeper.saved:
            keeper.restore_files()
            options["initial_epoch"] = keeper.saved["epoch"]
        for logger in (each for each in callbacks if isinstance(each, keras.callbacks.CSVLogger)):
            if keeper.saved:
                changes.callback(setattr, logger, "append", logger.append)
                logger.append = True
            if not task.IS_LEAD and files.is_shared(logger.filename):
                changes.callback(setattr, logger, "filename", logger.filename)
                logger.filename = os.devnull
        if keeper.saved and keeper.saved["finished"]:
            # Keras still builds the model. No callback runs again, but they get back what they had learnt.
            histories = [each for each in callbacks if isinstance(each, keras.callbacks.History)]
            fit(model, **options | {"callbacks": [*histories, keeper], "epochs": 0, "verbose": 0})
        else:
            own = _own(callbacks, keeper.meetings)
            fit(model, **options | {"callbacks": [*own, keeper], "verbose": _verbosity(options)})
            if replicas().count > 1:
                state.reconcile(model, "the end of fit")
            keeper.finish()
        _steps = keeper.step
        result.remember(model, keeper.epochs.source.spec)
    return model.history


def _evaluate(evaluate: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
    options = _named(evaluate, model, arguments, options)
    if options.get("_use_cached_eval_dataset"):  # fit's validation
        with _inside("evaluate", model):
            return evaluate(model, **options)
    with _together("evaluate", model):
        figures = _Figures()
        callbacks = [*_own(_callbacks(options), Meetings()), figures]
        found = evaluate(model, **options | {"callbacks": callbacks, "verbose": _verbosity(options)})
    if task.IS_LEAD and not _keepers:  # in a fit, its epoch has no line yet
        curves.record_evaluation(figures.logs, state.checksum(model))
    return found


class _Figures(keras.callbacks.Callback):  # type: ignore[misc]
    def on_test_end(self, logs: Any = None) -> None:
        self.logs = dict(logs or {})


def _predict(predict: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
    """Every worker needs the whole result, and computes it by itself."""
    with _inside("predict", model):
        return predict(model, *arguments, **options)


def _named(method: Callable[..., Any], model: Any, arguments: Any, options: dict[str, Any]) -> dict[str, Any]:
    named = dict(inspect.signature(method).bind(model, *arguments, **options).arguments)
    del named["self"]
    named.update(named.pop("kwargs", {}))
    return named


@contextmanager
def _together(call: str, model: Any) -> Iterator[None]:
    if not task.is_worker():
        task.fail(
            f"The script calls {call} in a subprocess of one that has imported Keras or its backend, where it "
            "cannot reach the other workers. Call it in the main process."
        )
    _join()
    replicas().enter_scope()
    reports = control.gather(call, len(replicas().devices))
    if len(set(reports)) > 1:
        task.fail(f"The workers see different numbers of devices: {reports}.")
    vocabularies.agree(model)
    try:
        with _inside(call, model), sources.closing():
            yield
            sharing.rest()
    except BaseException:
        ending.interrupted = True
        raise


@contextmanager
def _inside(call: str, model: Any) -> Iterator[None]:
    _calls.append(call)
    _models.append(model)
    before, speed.in_fit = speed.in_fit, call == "fit"
    try:
        yield
    finally:
        _calls.pop()
        _models.pop()
        speed.in_fit = before


@functools.cache
def _join() -> None:
    group = replicas()
    if task.WORKERS > 1:
        peers.connect(group.gather)
    task.pulse()
    if task.IS_LEAD:
        seeds.keep()
    ending.on_success(_backend.finish)
    ending.on_success(result.finish)
    files.use_claims(control.from_lead("its first fit or evaluate", os.urandom(8).hex()))


def _callbacks(options: dict[str, Any]) -> list[Any]:
    given = options.get("callbacks") or []
    callbacks = list(keras.tree.flatten(given.callbacks if isinstance(given, keras.callbacks.CallbackList) else given))
    refusals.check_callbacks(callbacks)
    return callbacks


def _own(callbacks: list[Any], meetings: Meetings) -> list[Any]:
    """Those that run on this worker."""
    own = [each for each in callbacks if task.IS_LEAD or not isinstance(each, keras.callbacks.TensorBoard)]
    watched = any(control.gather(f"the start of {_calls[-1]}", any(map(_watches_batches, callbacks))))
    return [SharedLogs(), *own, SharedStop(meetings)] if watched else own  # two round trips a batch


def _watches_batches(callback: Any) -> bool:
    if isinstance(callback, _ONLOOKERS) or getattr(callback, "save_freq", None) == "epoch":
        return False
    hooks = {name: getattr(callback, name) for name in _BATCH_HOOKS}
    return any(getattr(hook, "__func__", None) is not getattr(keras.callbacks.Callback, n) for n, hook in hooks.items())


def _verbosity(options: dict[str, Any]) -> Any:
    """A line for each epoch suits a log better than a progress bar, and one worker's is enough."""
    verbose = options.get("verbose", "auto")
    return (2 if verbose == "auto" else verbose) if task.IS_LEAD else 0


def _epochs(plain: Callable[..., Any], **options: Any) -> Any:
    if _calls[-1:] not in (["fit"], ["evaluate"]):
        return plain(**options)
    made = _backend.Epochs(_models[-1], **options)
    if _keepers and _keepers[-1].epochs is None:
        _keepers[-1].epochs = made
    if _keepers and _calls[-1:] == ["fit"]:  # of its training or its validation
        made.before_batch = _keepers[-1].before_batch
    return made


def _make_train_function(make: Callable[..., Any], model: Any, force: bool = False) -> None:
    make(model, force)
    if not isinstance(model.train_function, _backend.Step):
        model.train_function = _backend.Step(model, "train", model.train_function)


def _make_test_function(make: Callable[..., Any], model: Any, force: bool = False) -> None:
    make(model, force)
    if not isinstance(model.test_function, _backend.Step):
        model.test_function = _backend.Step(model, "test", model.test_function)


def _results(results: Callable[..., Any], model: Any, logs: Any) -> Any:
    """Keras calls this once after the last batch of an epoch, and of an evaluation."""
    is_training = _calls[-1] == "fit"
    sharing.rest()
    step = model.train_function if is_training else model.test_function
    logs = results(model, logs or step.logs) if not step.own_rows else logs or step.logs  # it may resume at its end
    if replicas().count > 1:
        logs = step.shared_logs(logs, going_on=False)
        if is_training:
            state.reconcile(model, "the end of an epoch")
    if is_training:
        _keepers[-1].after_batches(logs)
    return logs
