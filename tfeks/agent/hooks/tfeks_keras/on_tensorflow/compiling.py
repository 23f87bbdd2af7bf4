"""XLA for a divided step.

It cannot compile a step whole, since that has sums over workers in it. So the operations between those are marked, and
TensorFlow compiles each stretch of them.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from ..patches import wrap

# XLA has random numbers of its own, and TensorFlow may run a stretch uncompiled: replicas would draw differently.
_LEFT_OUT = re.compile(r".*(Random|Stateless|Multinomial|TruncatedNormal|Collective|Timestamp|Call|While|If|Case).*")
_by_default: weakref.WeakSet[Any] = weakref.WeakSet()


def install() -> None:
    wrap(keras.Model, "compile", _compile)
    wrap(keras.Model, "_resolve_auto_jit_compile", _resolve)


def _compile(compile_: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
    _by_default.discard(model)
    return compile_(model, *arguments, **options)


def _resolve(resolve: Callable[[Any], bool], model: Any) -> bool:
    """Keras turns XLA off under a strategy, which a worker with several GPUs has only because of us."""
    with mock.patch.dict(vars(model), _distribute_strategy=None):
        if resolve(model):
            _by_default.add(model)
    return resolve(model)


def is_wanted(model: Any) -> bool:
    return bool(model.jit_compile or (model in _by_default and model.distribute_strategy.num_replicas_in_sync > 1))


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
