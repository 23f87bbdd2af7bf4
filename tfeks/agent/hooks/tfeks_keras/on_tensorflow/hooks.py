"""What `fit` needs of this backend."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras.src.backend.tensorflow import trainer

from .. import epochs, refusals, seeds, task
from ..feeding import sources, tensors
from ..patches import wrap
from . import compiling, devices, draws, gradients, layers, normalization, own_rows
from .step import Step

__all__ = ["Epochs", "Step", "finish", "install"]


class Epochs(epochs.Epochs):
    def _make_source(self, model: Any) -> sources.Source:
        adapter = self.data_adapter
        kind = type(adapter).__name__
        if kind == "TFDatasetAdapter":
            return sources.of_dataset(model, adapter.get_tf_dataset())
        if kind == "ArrayDataAdapter":
            with seeds.shared_array_order():
                return sources.of_dataset(model, adapter.get_tf_dataset(), is_scripts=False)
        dataset = adapter.get_tf_dataset()
        spec = dataset.element_spec
        if kind == "PyDatasetAdapter" and task.WORKERS > 1 and tensors.is_dense(spec):
            return sources.of_py_dataset(spec, model, adapter, tensors.from_arrays(spec))
        sources.note_stream(adapter)
        return sources.of_dataset(model, dataset, is_scripts=False)


def install(make_epochs: Callable[..., Any]) -> None:
    refusals.refuse_strategies()
    devices.mirror_from_first_use()
    for part in (compiling, draws, gradients, layers, normalization, own_rows):
        part.install()
    wrap(keras.Model, "_maybe_symbolic_build", _maybe_symbolic_build)
    trainer.TFEpochIterator = functools.partial(make_epochs, trainer.TFEpochIterator)


def _maybe_symbolic_build(build: Callable[..., Any], model: Any, iterator: Any = None, data_batch: Any = None) -> None:
    if not isinstance(iterator, Epochs):  # our step builds the model without taking a batch
        build(model, iterator, data_batch)


def finish() -> None:
    """A worker may leave before the others."""
