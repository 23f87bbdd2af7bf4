"""What callbacks collect during a fit, such as the best loss so far, the epochs since, or an averaged model."""

from __future__ import annotations

import random
import time
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np

from . import devices, kinds, state, task

# EarlyStopping flips the sign of min_delta when it first sees a metric, and will again after a restart.
_NOT_MEMORY = {"params", "min_delta", "_model"}
_WRITERS = (keras.callbacks.CSVLogger, keras.callbacks.TensorBoard, keras.callbacks.ProgbarLogger)
_CLOCKS = (time.time, time.monotonic, time.perf_counter)
_STARTED = [clock() for clock in _CLOCKS]
_SAMPLE = 1 << 16
Memories = dict[str, dict[str, Any]]  # by callback and attribute


class Memory:
    def __init__(self, model: Any, callbacks: list[Any]) -> None:
        self._model = model
        self._callbacks: dict[str, Any] = {}  # by class, since a script may give worker 0 more of them
        counts: Counter[str] = Counter()
        for callback in (each for each in callbacks if not isinstance(each, _WRITERS)):
            kind = type(callback).__name__
            counts[kind] += 1
            self._callbacks[f"{kind}-{counts[kind]}"] = callback
        self._given = self._begun = self._signatures()

    def _attributes(self) -> Memories:
        return {
            key: {name: value for name, value in vars(callback).items() if name not in _NOT_MEMORY}
            for key, callback in self._callbacks.items()
        }

    def _signatures(self) -> Memories:
        return {
            key: {name: signature(value) for name, value in attributes.items() if is_data(value)}
            for key, attributes in self._attributes().items()
        }

    def note_begin(self) -> None:
        """What `on_train_begin` has set, such as a deadline, it will set again when the fit resumes."""
        self._begun = self._signatures()

    def data(self, *, finished: bool) -> Memories:
        """Only what has changed. The rest is the script's to set, and may be as large as its validation data."""
        given = self._given if finished else self._begun
        return {
            key: {
                name: _copy(getattr(self._callbacks[key], name))
                for name, now in signatures.items()
                if name not in given[key] or now != given[key][name]
            }
            for key, signatures in self._signatures().items()
        }

    def weights(self) -> Memories:
        """Of the models and variables that callbacks hold, unless they are all the trained model's."""
        trained, found = set(map(id, self._model.variables)), {}
        for key, attributes in self._attributes().items():
            held = {name: (value, _variables(value)) for name, value in attributes.items()}
            found[key] = {
                name: (_form(value), state.snapshot(group))
                for name, (value, group) in held.items()
                if not trained.issuperset(map(id, group))
            }
        return found

    def write(self, data: Memories, weights: Memories) -> None:
        for key, callback in self._callbacks.items():
            # A number that is not in the checkpoint was as at the beginning, whatever on_epoch_begin has made of it.
            numbers = {name: each for name, each in self._begun[key].items() if isinstance(each, (int, float))}
            for name, value in (numbers | data.get(key, {})).items():
                present = getattr(callback, name, None)
                if isinstance(present, list) and isinstance(value, list):  # the script may hold it too
                    present[:] = _copy(value)
                elif isinstance(present, dict) and isinstance(value, dict):
                    present.update(_copy(value))
                elif not _is_our_clock(present):
                    setattr(callback, name, _copy(value))
            for name, (form, values) in weights.get(key, {}).items():
                if not _variables(getattr(callback, name, None)):
                    setattr(callback, name, self._made_anew(form, values))
                group = _variables(getattr(callback, name))
                if not state.fits(group, values):
                    task.fail(
                        f"The checkpoint has weights for {type(callback).__name__}.{name}, which is not there yet or "
                        "has other shapes. Build it in the callback's __init__ or on_train_begin."
                    )
                state.write(group, values)

    def _made_anew(self, form: str, values: list[Any]) -> Any:
        """The callback made it in the middle of the fit. The only model that can be rebuilt is a copy."""
        if form == "layer":
            is_copy = state.fits(self._model.variables, values) and getattr(self._model, "inputs", None)
            drawn = random.getstate()  # new layers take their seeds from it
            copy = keras.models.clone_model(self._model) if is_copy else None
            random.setstate(drawn)
            return copy
        made = list(map(devices.new_variable, values))
        return made if form == "list" else made[0]


def _form(value: Any) -> str:
    return "layer" if isinstance(value, keras.Layer) else "list" if isinstance(value, (list, tuple)) else "variable"


def _variables(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [variable for each in value for variable in _variables(each)] if value and _variables(value[0]) else []
    if isinstance(value, keras.Layer):
        return list(value.variables)
    return [value] if kinds.is_a(value, "Variable") else []


def _is_our_clock(value: Any) -> bool:
    """A time that this process has read, such as the start of the epoch. A dead process's must not replace it."""
    is_measured = isinstance(value, float) and not value.is_integer()
    return is_measured and any(started <= value <= clock() for started, clock in zip(_STARTED, _CLOCKS))


def signature(value: Any) -> Any:
    """Changes with the value. Of a large array it reads a sample."""
    if isinstance(value, dict):
        return signature(list(value.items()))
    if isinstance(value, (list, tuple)):
        return list(map(signature, value))
    if isinstance(value, np.ndarray) or kinds.is_tensor(value):
        flat = np.ravel(value)
        return np.shape(value), zlib.crc32(flat[:: flat.size // _SAMPLE + 1].tobytes())
    return value


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(each) for key, each in value.items()}
    return list(map(_copy, value)) if type(value) is list else value


def is_data(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_data, value))
    if type(value) is dict:
        return is_data(list(value.items()))
    return value is None or kinds.is_tensor(value) or isinstance(value, (int, float, str, np.generic, np.ndarray))
