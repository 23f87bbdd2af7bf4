"""A SavedModel that serves: under the script's names, and on a CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf


@contextmanager
def portable(model: Any) -> Iterator[None]:
    """With a GPU at hand, an LSTM or GRU would be traced into an operation that only cuDNN has."""
    with ExitStack() as stack:
        for layer in model._flatten_layers():
            if hasattr(layer, "use_cudnn"):
                stack.callback(setattr, layer, "use_cudnn", layer.use_cudnn)
                layer.use_cudnn = False
        yield


def export(model: Any, spec: Any, folder: Path) -> None:
    """`spec` is that of the batches, for a subclass, which does not declare its inputs."""
    functional = getattr(model, "_functional", None) or model  # a Sequential holds one
    inputs = getattr(functional, "_inputs_struct", spec[0] if isinstance(spec, tuple) else spec)
    signature = [keras.tree.pack_sequence_as(inputs, [_spec(*each) for each in keras.tree.flatten_with_path(inputs)])]

    def named(*args: Any) -> dict[str, Any]:
        outputs = keras.tree.flatten_with_path(model(*args))
        names = ["_".join(map(str, path)) if path and isinstance(path[0], str) else "" for path, _ in outputs]
        if not any(names) and len(given := _output_names(model)) == len(outputs):
            names = given
        return {name or f"output_{n}": output for n, (name, (_, output)) in enumerate(zip(names, outputs))}

    with portable(model):
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", model.__call__, signature)
        archive.add_endpoint("serving_default", named, signature)
        archive.write_out(str(folder), verbose=False)


def _spec(path: Any, given: Any) -> Any:
    if not isinstance(given, (tf.TensorSpec, keras.KerasTensor)):
        return given
    name = "_".join(map(str, path)) if path and isinstance(path[-1], str) else None
    if isinstance(given, keras.KerasTensor) and not (name and _is_automatic(given.name, "input_layer|keras_tensor")):
        name = given.name
    return tf.TensorSpec([None, *given.shape[1:]], given.dtype, name)


def _output_names(model: Any) -> list[str]:
    """Empty where the script has named nothing, as Keras's names change with each layer that is added."""
    layers = [output._keras_history.operation for output in getattr(model, "outputs", None) or ()]
    names = ["" if _is_automatic(each.name, "_?".join(type(each).__name__.lower())) else each.name for each in layers]
    return [name if names.count(name) == 1 else "" for name in names]


def _is_automatic(name: str, stem: str) -> bool:
    return bool(re.fullmatch(rf"({stem})(_\d+)?", name))
