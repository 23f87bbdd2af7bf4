"""A PyDataset whose batches the workers make in turns."""

from __future__ import annotations

import copy
import functools
import zlib
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import keras

from .. import memory, speed, task
from . import batches
from .agreeing import Agreed
from .batches import Batch
from .sharing import Dice, Promise, Shared

_held: list[Any] = []  # in a process of the pool: the dataset


class _Numbers:
    """Stands for the dataset, so that Keras's adapter tells its order."""

    def __init__(self, num_batches: int | None) -> None:
        self.num_batches = num_batches

    def __getitem__(self, number: int) -> Batch:
        return Batch(0, True, 0, number, fingerprint=number)


class Turns:
    by_rows, is_dense = False, True

    def __init__(self, model: Any, adapter: Any, convert: Callable[[Any], Any]) -> None:
        self._adapter, self._dataset, self._convert = adapter, adapter.py_dataset, convert
        adapter.enqueuer = None  # it would make every batch
        self.parallel, self.alone, self.dice = max(self._dataset.workers, 1), False, Dice(model)
        self._pool: Executor | None = None
        self._vetted = 0

    def start(self) -> Shared:
        def numbers() -> Any:
            adapter = copy.copy(self._adapter)
            adapter.py_dataset, adapter._standardize_batch = _Numbers(self._dataset.num_batches), lambda order: order
            yield from adapter._get_iterator()

        return Shared(Agreed(numbers(), is_final=False), self)

    def _get(self, number: int) -> Any:
        return batches.copied(self._dataset[number])

    def _finished(self, get: Callable[[], Any]) -> Batch:
        return batches.describe(self._convert(self._adapter._standardize_batch(get())))

    def make(self, order: Batch) -> Promise:
        if self._dataset.use_multiprocessing and self._dataset.workers:
            self._pool = self._pool or ProcessPoolExecutor(self.parallel, initializer=_hold, initargs=(self._dataset,))
            future = self._pool.submit(_get_held, order.data)
        else:
            self._pool = self._pool or ThreadPoolExecutor(self.parallel)
            future = self._pool.submit(self._get, order.data)
        return functools.partial(self._finished, future.result)

    def rest(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def vet(self, order: Batch) -> Promise | None:
        """Worker 0 makes no call that one process would not, since the dataset may count them."""
        witnesses = self._witnesses()
        self._vetted += 1
        if not witnesses:
            return None
        calls = int(task.IS_LEAD or task.INDEX in witnesses)
        if task.INDEX == 1 and self._vetted == 1:  # a second call shows a dataset that counts them
            calls = 2
        made = []
        try:
            for _ in range(calls):
                self.dice.rewind()
                made.append(batches.fingerprinted(self._finished(lambda: self._get(order.data))))
                self.dice.learn()
        except Exception as error:
            if task.IS_LEAD:
                batches.gather(error)
            made.append(order._replace(fingerprint=-1))
        if len({each for report in batches.gather([batch.fingerprint for batch in made]) for each in report}) > 1:
            self.alone = True
            speed.note_undivided(
                f"worker 0 makes every batch, because {type(self._dataset).__name__}.__getitem__ gives other batches "
                "on other workers or in later calls"
            )
        return (lambda: made[0]) if task.IS_LEAD else None

    def _witnesses(self) -> range:
        """The workers that repeat worker 0's first batch: all if their datasets may differ, or one if it reshuffles."""
        attributes = [memory.signature(each) for each in vars(self._dataset).values() if memory.is_data(each)]
        if len(set(batches.gather(zlib.crc32(repr(attributes).encode())))) > 1 or not self._vetted:
            return range(1, task.WORKERS)
        kind, hooks = type(self._dataset), ("on_epoch_begin", "on_epoch_end")
        reshuffles = any(getattr(kind, name) is not getattr(keras.utils.PyDataset, name) for name in hooks)
        witness = 1 + self._vetted % (task.WORKERS - 1)
        return range(witness, witness + reshuffles)


def _hold(dataset: Any) -> None:
    _held[:] = [dataset]


def _get_held(number: int) -> Any:
    return _held[0][number]
