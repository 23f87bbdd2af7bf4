"""What a call of `fit` is, so that it finds its own checkpoint whatever the script did before it."""

from __future__ import annotations

import functools
import hashlib
import inspect
import os
import random
import warnings
import zlib
from contextlib import suppress
from typing import Any

import keras
import numpy as np

from . import devices, kinds, state, vocabularies

Identity = dict[str, Any]  # by part: a digest of what must be equal, and figures of what may differ by rounding

_DATA = ("x", "y", "sample_weight", "validation_data", "validation_split", "batch_size", "shuffle", "steps_per_epoch")
_NOT_SETTINGS = (*_DATA, "callbacks", "verbose", "epochs")
_UNSTABLE_KEYS = ("name", "shared_object_id", "code")  # counters, addresses and paths
_INNER = ("fn", "_fn_kwargs", "function", "_learning_rate", "inner_optimizer")
# A callback of the script's own may hold anything, such as the time, and is left out.
_STEERING = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau, keras.callbacks.EarlyStopping)
_CHUNK, _MOST_CHUNKS = 1 << 16, 1 << 10  # of a larger array only some are read
_ROUNDING = 1e-4
_DEPTH = 12


def of_fit(model: Any, options: dict[str, Any], callbacks: list[Any]) -> Identity:
    layers, optimizers = list(model._flatten_layers()), state.optimizers(model)
    compiled = [model._compile_config.config[name] for name in ("loss", "loss_weights", "metrics", "weighted_metrics")]
    steering = [_arguments(each) for each in callbacks if isinstance(each, _STEERING)]
    settings = {name: value for name, value in options.items() if name not in _NOT_SETTINGS}
    unbuilt = not all(layer.built for layer in layers)  # its weights are yet to be drawn
    parts = {
        "model": [list(map(_layer, layers)), [digest for _, digest in vocabularies.held(model)]],
        "settings": [optimizers, compiled, model.steps_per_execution, steering, settings, devices.global_seed()],
        "data": [options.get(name) for name in _DATA],
        "starting weights": [
            model.weights,
            [each.iterations for each in optimizers],
            hash(random.getstate()[1]) if unbuilt else None,
        ],
        "epochs": options.get("epochs", 1),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # get_config has advice for those who save the model
        return {name: _Description(value).result() for name, value in parts.items()}


def same_parts(first: Identity, second: Identity) -> set[str]:
    def same(digest: str, figures: Any, other_digest: str, others: Any) -> bool:
        return digest == other_digest and bool(np.all(np.abs(figures - others) <= _ROUNDING * figures[:, :1]))

    return {name for name in first.keys() & second.keys() if same(*first[name], *second[name])}


def _layer(layer: Any) -> Any:
    """A model's config would repeat its layers', with their names."""
    is_graph = hasattr(layer, "operations") or isinstance(layer, keras.Sequential)
    form = [type(each) for each in getattr(layer, "operations", ())] if is_graph else layer
    return [type(layer), form, layer.trainable]


def _arguments(callback: Any) -> Any:
    names = ("schedule", "monitor", "patience", "factor", "cooldown", "min_lr", "baseline", "restore_best_weights")
    return [type(callback), [getattr(callback, name, None) for name in names]]


@functools.cache
def _directions() -> Any:
    return np.random.default_rng(0).standard_normal((_CHUNK, 3), np.float32)


class _Description:
    def __init__(self, value: Any) -> None:
        self._hash = hashlib.sha256()
        self._figures: list[Any] = []
        self._add(value, _DEPTH)

    def result(self) -> tuple[str, Any]:
        return self._hash.hexdigest(), np.reshape(self._figures, (-1, 4))

    def _text(self, *words: object) -> None:
        self._hash.update(ascii(words).encode())

    def _add(self, value: Any, depth: int) -> None:
        if isinstance(value, str):
            self._text(_last_name(value))
        elif value is None or isinstance(value, (bool, int, float, np.number)):
            self._text(value.item() if isinstance(value, np.number) else value)
        elif isinstance(value, type):
            self._text(value.__name__)
        elif isinstance(value, (np.ndarray, keras.Variable)) or kinds.is_tensor(value):
            self._array(np.asarray(value.numpy() if isinstance(value, keras.Variable) else value))
        elif depth:
            self._text("(")
            for part in _parts(value):
                self._add(part, depth - 1)
            self._text(")")

    def _array(self, array: Any) -> None:
        self._text(array.shape, array.dtype.kind)
        flat = array.reshape(-1)
        starts = range(0, flat.size, _CHUNK)
        figures, signs = np.zeros(4), random.Random(0)
        for chunk in (flat[start : start + _CHUNK] for start in starts[:: len(starts) // _MOST_CHUNKS + 1]):
            if array.dtype.kind in "iub":
                self._text(zlib.crc32(chunk.tobytes()))
            elif array.dtype.kind in "fV":  # the second is bfloat16
                numbers = np.nan_to_num(chunk.astype(np.float32), posinf=0, neginf=0)
                figures += [numbers @ numbers, *(numbers @ _directions()[: len(numbers)] * signs.gauss(0, 1))]
            else:
                self._text([_last_name(each) for each in chunk.tolist()])
        if array.dtype.kind in "fV":
            self._figures.append(np.nan_to_num([np.sqrt(figures[0]), *figures[1:]]))


def _last_name(value: Any) -> Any:
    """Of a path, as a download's folder can be new in each attempt. Only numbers and text are read."""
    if isinstance(value, (bytes, str)):
        return os.path.basename(value)
    return value if isinstance(value, (int, float)) else None


def _parts(value: Any) -> list[Any]:
    """Input that comes in batches is described by what it is made from: its batches can be random."""
    if isinstance(value, dict):
        return [each for key, part in value.items() if key not in _UNSTABLE_KEYS for each in (key, part)]
    if isinstance(value, (list, tuple)):
        return list(value)
    if kinds.is_dataset(value):
        stages = [value]
        for stage in stages:
            stages += stage._inputs()
        return list(map(_stage, stages))
    if isinstance(value, keras.utils.PyDataset):
        held = [each for each in vars(value).values() if isinstance(each, (list, tuple)) or hasattr(each, "shape")]
        return [type(value), value.num_batches, held]
    if inspect.isgenerator(value):
        is_new = inspect.getgeneratorstate(value) == inspect.GEN_CREATED
        return [value.__name__, inspect.getgeneratorlocals(value) if is_new else None]
    if inspect.isfunction(value):
        given = [*value.__code__.co_consts, *(value.__defaults__ or ())]
        with suppress(ValueError):  # a variable that is not set yet
            used = inspect.getclosurevars(value)
            given += [each for _, each in sorted({**used.globals, **used.nonlocals}.items())]
        return [value.__name__, [each for each in given if isinstance(each, (int, float))]]
    if kinds.is_a(value, "RaggedTensor", "SparseTensor"):
        import tensorflow as tf

        return list(tf.nest.flatten(value, expand_composites=True))
    if hasattr(value, "to_numpy"):  # pandas
        return [value[name] for name in value] if hasattr(value, "columns") else [value.to_numpy()]
    # A config can be missing, or lack a setting: the script's own classes seldom give one, and Huber's has no delta.
    attributes = getattr(value, "__dict__", {}).items()
    parts = [type(value), {key: each for key, each in attributes if key in _INNER or _is_setting(key, each)}]
    with suppress(Exception):
        parts.append(value.get_config())
    return parts


def _is_setting(name: str, value: Any) -> bool:
    return not name.startswith("_") and type(value) in (int, float)


def _stage(dataset: Any) -> list[Any]:
    """Its arrays, file names, counts and seeds, and the numbers in its functions."""
    import tensorflow as tf

    functions = [each.function for each in dataset._functions()]
    held = [each for part in vars(dataset).values() for each in (part if isinstance(part, list) else [part])]
    held += [each for function in functions for each in function.captured_inputs]
    tensors = [each for each in held if kinds.is_tensor(each) and each.dtype.is_numpy_compatible]
    constants = [op.outputs[0] for each in functions for op in each.graph.get_operations() if op.type == "Const"]
    return [type(dataset), tensors, [tf.get_static_value(each) for each in constants if each.dtype.is_numeric]]
