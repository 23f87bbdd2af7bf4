"""What `fit` needs of this backend."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras.src.backend.jax import trainer
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.trainers.epoch_iterator import EpochIterator

from .. import epochs, steps, task
from ..feeding import batches, sources
from ..feeding.batches import Batch
from ..patches import wrap
from ..peers import control
from .devices import local, replicas
from .step import Step, tracing

__all__ = ["Epochs", "Step", "finish", "install"]
_PlainEpochs = trainer.JAXEpochIterator
_is_empty_step = False


class Epochs(epochs.Epochs):
    _has_skipped = False

    def _make_source(self, model: Any) -> sources.Source:
        adapter = self.data_adapter
        kind = type(adapter).__name__
        if task.WORKERS > 1 and kind == "PyDatasetAdapter":
            return sources.of_py_dataset(None, model, adapter, _as_arrays)
        if task.WORKERS > 1 and kind == "TFDatasetAdapter":
            from ..feeding import tensors

            if tensors.is_dense(adapter.get_tf_dataset().element_spec):
                return sources.of_dataset(model, adapter.get_tf_dataset())

        def start() -> Iterator[Batch]:
            if task.WORKERS == 1:
                return map(batches.describe, adapter.get_jax_iterator())
            return (batches.fingerprinted(batches.describe(batches.copied(b))) for b in adapter.get_jax_iterator())

        sources.note_stream(adapter)
        return sources.undivided(None, start)

    def skip_batches(self, count: int) -> None:
        super().skip_batches(count)
        self._has_skipped = True

    def __next__(self) -> Any:
        """Keras's loop needs one step in an epoch, but a restart may have left none. So it gets an empty one first."""
        global _is_empty_step
        self.before_batch()
        _is_empty_step, self._has_skipped = self._has_skipped, False
        if _is_empty_step:  # with the numbers of a first step, in the form that this release of Keras has
            return *next(EpochIterator(np.zeros(1))._enumerate_iterator())[:-1], None
        return next(self._epoch_iterator)


def _as_arrays(batch: Any) -> Any:
    return next(data_adapter_utils.get_jax_iterator([batch]))


def install(make_epochs: Callable[..., Any]) -> None:
    if not (task.EXACT and task.USES_NCCL):
        task.fail("On JAX a step is always exact, and GPUs always use NCCL. Remove `exact` and `nccl` from training.")
    wrap(keras.Model, "_symbolic_build", _symbolic_build)
    wrap(keras.Model, "state_sync" if hasattr(keras.Model, "state_sync") else "jax_state_sync", _state_sync)
    if hasattr(keras.Model, "_enforce_jax_state_sharding"):  # in Keras 3.10 it would keep the state on one device
        wrap(keras.Model, "_enforce_jax_state_sharding", _enforce_sharding)
    for name in ("apply", "stateless_apply"):
        wrap(keras.optimizers.Optimizer, name, _apply)
    for name in ("on_train_batch_begin", "on_train_batch_end"):
        wrap(keras.callbacks.CallbackList, name, lambda call, *given, **named: _is_empty_step or call(*given, **named))
    trainer.JAXEpochIterator = functools.partial(make_epochs, _PlainEpochs)


def _symbolic_build(build: Callable[..., Any], model: Any, iterator: Any = None, data_batch: Any = None) -> None:
    """Each worker takes a batch by itself, as one process would."""
    if isinstance(iterator, Epochs):
        iterator = copy.copy(iterator)
        iterator.__class__ = _PlainEpochs
    build(model, iterator, data_batch)


def _state_sync(sync: Callable[[Any], None], model: Any) -> None:
    if getattr(model, "_jax_state", None) and not model._jax_state_synced and replicas().count > 1:
        model._jax_state = {name: list(map(local, values)) for name, values in model._jax_state.items()}
    sync(model)


def _enforce_sharding(enforce: Callable[..., Any], model: Any, *parts: Any, **named: Any) -> Any:
    if not tracing:
        return enforce(model, *parts, **named)
    given = inspect.signature(enforce).bind(model, *parts, **named)
    given.apply_defaults()
    return tuple(part or [] for part in given.args[1:])


def _apply(apply: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    if not tracing and replicas().count > 1:
        steps.refuse_own_loop()
    return apply(*arguments, **options)


def finish() -> None:
    """At its exit JAX waits only five minutes for worker 0, which is saving the model."""
    control.gather("the end of the run")
