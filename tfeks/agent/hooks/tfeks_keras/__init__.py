"""`strategy: keras`: makes `fit` in an unchanged Keras 3 script data-parallel and resumable.

Each worker keeps an ordinary model and runs it on its rows of every batch, which feeding/ gets for it. on_tensorflow/
and on_jax/ make one step of that. Only `fit` and `evaluate` involve other workers.
"""

from __future__ import annotations

import importlib
import os
from types import ModuleType

import tfeks_imports as imports

from . import ending, seeds, task

_STARTED = "TFEKS_KERAS_STARTED"


def install() -> None:
    """Runs at the start of every Python process, so the work waits until the script imports Keras."""
    outermost = _STARTED not in os.environ
    os.environ[_STARTED] = "1"
    ending.watch(outermost=outermost)
    if outermost:  # a script's subprocesses must not all draw the same numbers
        seeds.share()
    imports.after("tensorflow", _on_tensorflow)
    imports.after("jax", _on_jax)
    imports.after("keras", _on_keras)
    imports.after("tf_keras", lambda module: _load("refusals").refuse_legacy(module))


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def _on_tensorflow(_: ModuleType) -> None:
    if task.claim() and task.WORKERS > 1:
        _load("on_tensorflow.collectives").serve_when_tensorflow_starts()
        _load("feeding.shuffles").install()


def _on_jax(_: ModuleType) -> None:
    if task.backend() == "jax" and task.claim():
        _load("on_jax.joining").join()


def _on_keras(keras: ModuleType) -> None:
    _load("refusals").check_keras(keras)
    imports.after("jax", _on_jax)
    # TensorFlow may be importing Keras itself, and be only half there.
    imports.after(task.backend(), lambda _: _load("fit").install())
