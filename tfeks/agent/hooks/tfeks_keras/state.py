"""A model's variables and its callbacks' memory: reading them, restoring them, and keeping workers' copies equal."""

from __future__ import annotations

import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np

from . import task
from .cluster import control
from .devices import copies

# EarlyStopping flips the sign of min_delta when it first sees a metric, and will again after a restart.
_NOT_MEMORY = {"params", "min_delta"}
_WRITERS = (keras.callbacks.CSVLogger, keras.callbacks.TensorBoard, keras.callbacks.ProgbarLogger)


def variables(model: Any, optimizers: list[Any]) -> list[Any]:
    """With those of every optimizer that the model holds or that its step uses, as a GAN has two."""
    held = [value for value in vars(model).values() if isinstance(value, keras.optimizers.Optimizer)]
    found = [*model.variables, *(variable for each in [*held, *optimizers] for variable in each.variables)]
    metrics = {id(variable) for variable in model.metrics_variables}
    return list({id(variable): variable for variable in found if id(variable) not in metrics}.values())


def read(group: list[Any]) -> list[Any]:
    return [copies(variable)[0].numpy() for variable in group]


def write(group: list[Any], values: list[Any]) -> None:
    for variable, value in zip(group, values):
        for copy in copies(variable):
            copy.assign(value)


def digests(group: list[Any]) -> list[list[int]]:
    """For each variable, a checksum of each local copy."""
    return [[_digest(copy.numpy()) for copy in copies(variable)] for variable in group]


def checksum(model: Any) -> int:
    """Of its weights, in whichever order it lists them."""
    return zlib.crc32(repr(sorted(map(_digest, read(model.weights)))).encode())


def _digest(value: Any) -> int:
    array = np.asarray(value)
    return zlib.crc32(repr(value).encode() if array.dtype == object else array.tobytes())


def differing(occasion: str, group: list[Any]) -> list[Any]:
    """The variables that are not the same on every replica."""
    reports = control.gather(occasion, ([tuple(variable.shape) for variable in group], digests(group)))
    if any(shapes != reports[0][0] for shapes, _ in reports):
        task.fail("The workers built different models. The script must build the same one on every worker.")
    return [each for i, each in enumerate(group) if len({d for _, report in reports for d in report[i]}) > 1]


def copy_from_lead(occasion: str, group: list[Any]) -> None:
    if unequal := differing(occasion, group):
        write(unequal, control.from_lead(occasion, read(unequal)))


def reconcile(model: Any, occasion: str) -> None:
    """Averages what each replica learns by itself, such as batch statistics. Trained weights must already agree."""
    unequal = differing(occasion, model.weights)
    require_equal([variable for variable in unequal if variable.trainable], occasion)
    if unequal:
        reports = control.gather(occasion, [[copy.numpy() for copy in copies(each)] for each in unequal])
        stacks = [np.stack([value for report in reports for value in report[i]]) for i in range(len(unequal))]
        write(unequal, [s.mean(axis=0).astype(s.dtype) if s.dtype.kind == "f" else s[0] for s in stacks])


def require_equal(unequal: list[Any], occasion: str) -> None:
    if unequal:
        task.fail(
            f"The workers' weights differ at {occasion}, first in {unequal[0].path}, so they did not train one "
            "model. Weights may change only through a Keras optimizer inside fit, or in the same way on every worker."
        )


def sum_metrics(model: Any, occasion: str) -> None:
    """Leaves the totals over all replicas in the first local copy of each metric's variables."""
    group = list({id(variable): variable for variable in model.metrics_variables}.values())
    reports = control.gather(occasion, [sum(copy.numpy() for copy in copies(variable)) for variable in group])
    for i, variable in enumerate(group):
        first, *others = copies(variable)
        first.assign(sum(report[i] for report in reports))
        for copy in others:
            copy.assign(np.zeros(copy.shape, copy.dtype.as_numpy_dtype))


class Memory:
    """The numbers that callbacks collect during a fit, such as the best loss so far and the epochs since."""

    def __init__(self, callbacks: list[Any]) -> None:
        self._callbacks: dict[str, Any] = {}  # by class, since a script may give worker 0 more of them
        counts: Counter[str] = Counter()
        for callback in (each for each in callbacks if not isinstance(each, _WRITERS)):
            kind = type(callback).__name__
            counts[kind] += 1
            self._callbacks[f"{kind}-{counts[kind]}"] = callback
        self._given = {key: dict(vars(callback)) for key, callback in self._callbacks.items()}

    def read(self) -> dict[str, dict[str, Any]]:
        def learnt(name: str, value: Any, given: dict[str, Any]) -> bool:
            untouched = name in given and given[name] is value and not isinstance(value, (list, dict))
            return name not in _NOT_MEMORY and not untouched and _is_data(value)

        return {
            key: {name: value for name, value in vars(callback).items() if learnt(name, value, self._given[key])}
            for key, callback in self._callbacks.items()
        }

    def write(self, memories: dict[str, dict[str, Any]]) -> None:
        for key, callback in self._callbacks.items():
            for name, value in memories.get(key, {}).items():
                present = getattr(callback, name, None)
                if isinstance(present, list) and isinstance(value, list):  # the script may hold it too
                    present[:] = value
                elif isinstance(present, dict) and isinstance(value, dict):
                    present.update(value)
                else:
                    setattr(callback, name, value)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_data, value))
    if type(value) is dict:
        return _is_data(list(value.items()))
    if keras.ops.is_tensor(value):
        return not hasattr(value, "assign")  # a variable is shared with its owner
    return value is None or isinstance(value, (int, float, str, np.generic, np.ndarray))
