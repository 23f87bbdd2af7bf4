"""What preprocessing layers have learnt from the data. It gives the weights their meaning, but is not among them."""

from __future__ import annotations

import functools
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from . import state, task
from .patches import wrap
from .peers import control

_tables: list[tuple[str, Any]] = []  # not looked at yet, each with its layer's name
_digests: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_made: dict[int, str] = {}
adapted = False  # some vocabulary has come from data


def install() -> None:
    """A layer in the input pipeline counts too, so each is noted when it gets its words. TextVectorization has one."""
    for kind in (keras.layers.StringLookup, keras.layers.IntegerLookup):
        wrap(kind, "set_vocabulary", functools.partial(_note, False))
        wrap(kind, "finalize_state", functools.partial(_note, True))
    for name in ("__init__", "finalize_state"):
        wrap(keras.layers.Discretization, name, functools.partial(_note_bins, name != "__init__"))


def _note(from_data: bool, fill: Callable[..., Any], layer: Any, /, *arguments: Any, **options: Any) -> None:
    global adapted
    fill(layer, *arguments, **options)
    adapted |= from_data
    _tables.append((layer.name, layer.lookup_table))


def _note_bins(from_data: bool, fill: Callable[..., Any], layer: Any, /, *arguments: Any, **options: Any) -> None:
    global adapted
    fill(layer, *arguments, **options)
    adapted |= from_data
    if layer.bin_boundaries is not None:
        _made[_bins(layer)] = layer.name


def _bins(layer: Any) -> int:
    return zlib.crc32(np.asarray(layer.bin_boundaries, np.float32).tobytes())


def _digest(table: Any) -> int:
    if table not in _digests:
        keys, values = (each.numpy().tolist() for each in table.export()) if table.size() else ([], [])
        _digests[table] = zlib.crc32(repr(sorted(zip(keys, values))).encode())
    return _digests[table]


def made() -> dict[int, str]:
    """The checksum of each vocabulary that this process has had, and its layer's name."""
    while _tables:
        name, table = _tables.pop()
        _made[_digest(table)] = name
    return dict(_made)


def held(model: Any) -> list[tuple[str, int]]:
    found = []
    for layer in model._flatten_layers():
        if isinstance(layer, (keras.layers.StringLookup, keras.layers.IntegerLookup)):
            found.append((layer.name, _digest(layer.lookup_table)))
        elif isinstance(layer, keras.layers.Discretization):
            found.append((layer.name, _bins(layer)))
    return found


def agree(model: Any) -> None:
    """Before the step is traced. Adapted statistics may differ by rounding or by chance, so worker 0's hold."""
    if task.WORKERS == 1:
        return
    reports = control.gather("the start of fit", (held(model), made()))
    for index, (in_model, anywhere) in enumerate(reports):
        names = [name for (name, digest), (_, leads) in zip(in_model, reports[0][0]) if digest != leads]
        for name in [*names, *(name for digest, name in anywhere.items() if digest not in reports[0][1])][:1]:
            task.fail(
                f"The layer {name} has another vocabulary on worker {index} than on worker 0. Build it in an order "
                "that is the same everywhere: sort what os.listdir, glob or a set gives."
            )
    layers = statistics(model)
    unequal = set(map(id, state.copy_from_lead("the start of fit", [w for layer in layers for w in layer.weights])))
    for layer in layers:
        if unequal.intersection(map(id, layer.weights)):
            layer.finalize_state()


def statistics(model: Any) -> list[Any]:
    """Layers that compute with constants, which they have made from their weights."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.Normalization)]
