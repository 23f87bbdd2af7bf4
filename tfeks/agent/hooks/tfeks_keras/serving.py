"""A SavedModel that serves: under the script's names, and on a CPU."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import keras


@contextmanager
def portable(model: Any) -> Iterator[None]:
    """With a GPU at hand, an LSTM or GRU would be traced into an operation that only cuDNN has."""
    with ExitStack() as stack:
        for layer in model._flatten_layers():
            if hasattr(layer, "use_cudnn"):
                stack.callback(setattr, layer, "use_cudnn", layer.use_cudnn)
                layer.use_cudnn = False
        yield


def convert(saved: Path, folder: Path) -> None:
    """Exports a model of JAX's from the other backend. JAX's own export runs only on a TensorFlow as new as it is."""
    plain = {name: value for name, value in os.environ.items() if name != "TFEKS_KERAS"}
    program = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    command = [sys.executable, "-c", program, str(saved), str(folder)]
    env = plain | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError((re.findall(r"(?m)^[\w.]+Error: (.*)", done.stderr) or [done.stderr[-500:]])[-1])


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
    import tensorflow as tf  # a script on JAX needs it only here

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


if __name__ == "__main__":
    export(keras.saving.load_model(sys.argv[1], compile=False, safe_mode=False), None, Path(sys.argv[2]))
