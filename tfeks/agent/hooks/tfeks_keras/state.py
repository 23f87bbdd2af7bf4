"""A model's variables: finding them, reading and restoring them, and keeping the replicas' copies equal."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from . import task
from .devices import copies, value_of
from .peers import control

# How far rounding may part the replicas in an epoch, by a number's bytes. GPUs add sparse updates in any order.
_DRIFT = {2: 0.05, 4: 1e-3, 8: 1e-3}


def optimizers(model: Any, used: Sequence[Any] = ()) -> list[Any]:
    """Every one that the model holds or that its step uses, as a GAN has two."""
    held = [value for value in vars(model).values() if isinstance(value, keras.optimizers.Optimizer)]
    return list({id(each): each for each in (*held, *used)}.values())


def variables(model: Any, used: Sequence[Any]) -> list[Any]:
    found = [*model.variables, *(variable for each in optimizers(model, used) for variable in each.variables)]
    metrics = {id(variable) for variable in model.metrics_variables}
    return list({id(variable): variable for variable in found if id(variable) not in metrics}.values())


def metric_variables(model: Any) -> list[Any]:
    return list({id(variable): variable for variable in model.metrics_variables}.values())


def snapshot(group: list[Any]) -> list[Any]:
    return list(map(value_of, group))


def read(group: list[Any]) -> list[Any]:
    return list(as_numpy(snapshot(group)))


def as_numpy(tree: Any) -> Any:
    """With arrays in the place of tensors, and of the variables that some metrics give as their result."""

    def convert(value: Any) -> Any:
        return value.numpy() if hasattr(value, "numpy") else np.array(value) if keras.ops.is_tensor(value) else value

    return keras.tree.map_structure(convert, tree)


def as_numbers(logs: Any) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        return value.item() if isinstance(value, (np.generic, np.ndarray)) and not value.ndim else value

    return dict(keras.tree.map_structure(convert, as_numpy(dict(logs))))


def fits(group: list[Any], values: list[Any]) -> bool:
    return [tuple(variable.shape) for variable in group] == [np.shape(value) for value in values]


def write(group: list[Any], values: list[Any]) -> None:
    for variable, value in zip(group, values):
        for copy in copies(variable):
            copy.assign(value)


def checksum(model: Any) -> int:
    """Of its weights, in whichever order it lists them."""
    return zlib.crc32(repr(sorted(map(_digest, read(model.weights)))).encode())


def _digest(value: Any) -> int:
    array = np.asarray(value)
    return zlib.crc32(repr(value).encode() if array.dtype == object else array.tobytes())


def differing(occasion: str, group: list[Any]) -> list[Any]:
    """The variables that are not the same on every replica."""
    digests = [[_digest(copy.numpy()) for copy in copies(variable)] for variable in group]
    reports = control.gather(occasion, ([tuple(variable.shape) for variable in group], digests))
    if any(shapes != reports[0][0] for shapes, _ in reports):
        task.fail("The workers built different models. The script must build the same one on every worker.")
    return [each for i, each in enumerate(group) if len({d for _, report in reports for d in report[i]}) > 1]


def copy_from_lead(occasion: str, group: list[Any]) -> list[Any]:
    """Returns those that differed."""
    if unequal := differing(occasion, group):
        write(unequal, control.from_lead(occasion, read(unequal)))
    return unequal


def reconcile(model: Any, occasion: str) -> None:
    """Weights must agree up to rounding. Without `exact`, what each replica learns by itself is averaged."""
    unequal = differing(occasion, model.weights)
    if own := [each for each in unequal if not (task.EXACT or each.trainable)]:
        reports = control.gather(occasion, [[copy.numpy() for copy in copies(each)] for each in own])
        stacks = [np.stack([value for report in reports for value in report[i]]) for i in range(len(own))]
        write(own, [s.mean(axis=0).astype(s.dtype) if s.dtype.kind == "f" else s[0] for s in stacks])
    if shared := [each for each in unequal if task.EXACT or each.trainable]:
        leads = control.from_lead(occasion, read(shared))
        apart = [i for i, each in enumerate(shared) if not all(_is_near(c.numpy(), leads[i]) for c in copies(each))]
        require_equal([shared[i] for report in control.gather(occasion, apart) for i in report], occasion)
        write(shared, leads)


def _is_near(own: Any, leads: Any) -> bool:
    if np.asarray(leads).dtype.kind not in "fV":
        return bool(np.array_equal(own, leads))
    first, second = (np.nan_to_num(np.ravel(each).astype(np.float64)) for each in (own, leads))
    return bool(np.linalg.norm(first - second) <= _DRIFT[leads.dtype.itemsize] * np.linalg.norm(second))


def require_equal(unequal: list[Any], occasion: str) -> None:
    if unequal:
        task.fail(
            f"The workers' weights differ at {occasion}, first in {unequal[0].path}, so they did not train one "
            "model. Weights may change only through a Keras optimizer inside fit, or in the same way on every worker."
        )
