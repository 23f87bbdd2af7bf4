"""Keras's loop over an epoch's batches, fed from `feed` and able to start where a checkpoint left off."""

from __future__ import annotations

import itertools
from typing import Any

from keras.src.backend.tensorflow import trainer
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from . import feed, seeds, task
from .devices import replicas

_PlainEpochs = trainer.TFEpochIterator


class Epochs(_PlainEpochs):  # type: ignore[misc, valid-type]
    def __init__(self, distribute_strategy: Any = None, *arguments: Any, **options: Any) -> None:
        EpochIterator.__init__(self, *arguments, **options)
        if isinstance(self.data_adapter, ArrayDataAdapter):
            with seeds.shared_array_order():
                dataset = self.data_adapter.get_tf_dataset()
        else:
            dataset = self.data_adapter.get_tf_dataset()
        self.spec = dataset.element_spec
        self._distributed_dataset = feed.Source(dataset) if replicas().count > 1 else dataset
        end_epoch = self.data_adapter.on_epoch_end

        def settle_and_end_epoch() -> None:
            feed.settle()  # a PyDataset is about to reshuffle, or to stop its threads
            end_epoch()

        self.data_adapter.on_epoch_end = settle_and_end_epoch

    def skip(self, epochs: int) -> None:
        """Goes through the motions of past epochs, so that the data continues in the order that it would have."""
        for _ in range(epochs):
            with self.catch_stop_iteration():
                for number, (*_, batches) in enumerate(self):
                    task.pulse()
                    if self.steps_per_epoch:  # one stream runs through all the epochs
                        list(itertools.islice(batches, self.steps_per_execution))
                    elif number == 0:  # starting a pass is what moves a shuffle on
                        next(batches)
                    elif self.num_batches is None:
                        self.data_adapter.on_epoch_end()
                        break
