"""XLA for a divided step.

It cannot compile a step whole, since that has sums over workers in it. So the operations between those are marked, and
TensorFlow compiles each stretch of them.
"""

from __future__ import annotations

import inspect
import re
import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras.src.trainers.trainer import model_supports_jit

from ..patches import wrap
from .devices import replicas

# XLA has random numbers of its own, and TensorFlow may run a stretch uncompiled: replicas would draw differently.
_LEFT_OUT = re.compile(r".*(Random|Stateless|Multinomial|TruncatedNormal|Collective|Timestamp|Call|While|If|Case).*")
_asked: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # as `jit_compile`


def install() -> None:
    # Where it is defined: Keras loads a model uncompiled if its class has another `compile` than that.
    wrap(next(kind for kind in keras.Model.__mro__ if "compile" in vars(kind)), "compile", _compile)


def _compile(compile_: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
    result = compile_(model, *arguments, **options)
    _asked[model] = inspect.signature(compile_).bind(model, *arguments, **options).arguments.get("jit_compile", "auto")
    return result


def is_wanted(model: Any) -> bool:
    """Keras turns XLA off under a strategy, which a worker with several GPUs has only because of us."""
    if not replicas().strategy:
        return bool(model.jit_compile)
    asked = _asked.get(model)
    return bool(model_supports_jit(model) and (tf.config.list_physical_devices("GPU") if asked == "auto" else asked))


def mark(graph: Any, ends: set[str]) -> None:
    """While it is traced. What is pinned to the CPU, such as cutting the batch, stays out.

    A stretch also ends where a bucket of gradients is full, or that would wait for the whole backward pass.
    """
    on_gpus, stretch = bool(tf.config.list_logical_devices("GPU")), 0
    for op in graph.get_operations():
        if not _LEFT_OUT.fullmatch(op.type) and not (on_gpus and "CPU" in op.device):
            op._set_attr("_XlaCompile", tf.compat.v1.AttrValue(b=True))
            op._set_attr("_XlaScope", tf.compat.v1.AttrValue(s=f"stretch_{stretch}".encode()))
        stretch += op.type == "CollectiveReduceV2" or op.name in ends
