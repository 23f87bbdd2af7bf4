"""`strategy: keras`: makes `fit` in an unchanged Keras 3 script data-parallel and resumable.

Each worker keeps an ordinary model and runs it on its rows of every batch; replica.py says how they become one step.
Only `fit` and `evaluate` involve other workers.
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
    imports.after("keras", _on_keras)
    imports.after("tf_keras", lambda module: _load("refusals").refuse_legacy(module))


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def _on_tensorflow(_: ModuleType) -> None:
    if task.claim():
        _load("cluster").serve_when_tensorflow_starts()


def _on_keras(keras: ModuleType) -> None:
    _load("refusals").check_keras(keras)
    # TensorFlow may be importing Keras itself, and be only half there.
    imports.after("tensorflow", lambda _: _load("fit").install())
