"""Keras's loop over an epoch's batches, fed from a source of ours and able to start where a checkpoint left off."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from . import task
from .feeding import sharing
from .feeding.sources import Source
from .patches import wrap


class Epochs(EpochIterator):  # type: ignore[misc]
    def __init__(self, model: Any, distribute_strategy: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.source = self._make_source(model)
        self.before_batch: Callable[[], None] = lambda: None
        self.at_edge: Callable[[str], None] = lambda _: None  # of a pass over the data: "begin" or "end"
        wrap(self.data_adapter, "on_epoch_begin", self._begin)
        wrap(self.data_adapter, "on_epoch_end", self._end)

    def _make_source(self, model: Any) -> Source:
        raise NotImplementedError

    def _get_iterator(self) -> Source:
        return self.source

    def _begin(self, begin: Callable[[], None]) -> None:
        self.at_edge("begin")
        begin()

    def _end(self, end: Callable[[], None]) -> None:
        sharing.rest()  # a PyDataset is about to reshuffle, or to stop its threads
        self.at_edge("end")
        end()

    def __next__(self) -> Any:
        self.before_batch()
        return next(self._epoch_iterator)

    def skip_batches(self, count: int) -> None:
        """Reads past them, in the epoch that has begun."""
        for *_, batches in itertools.islice(self._epoch_iterator, count // self.steps_per_execution):
            task.pulse()
            list(itertools.islice(batches, self.steps_per_execution))

    def skip_epoch(self) -> None:
        """Goes through the motions, so that the data continues in the order that it would have."""
        with self.catch_stop_iteration():
            for number, (*_, batches) in enumerate(self._enumerate_iterator()):
                task.pulse()
                if self.steps_per_epoch:  # one stream runs through all the epochs
                    list(itertools.islice(batches, self.steps_per_execution))
                elif number == 0 and not isinstance(self.data_adapter, PyDatasetAdapter):
                    next(batches)  # starting a pass is what moves a shuffle on
                elif self.num_batches is None:
                    self.data_adapter.on_epoch_end()
                    break
