"""One pass over the input, as a step takes it. With several workers a thread reads ahead, in blocks of batches."""

from __future__ import annotations

import functools
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Protocol

from .batches import Batch

BLOCK_BYTES = 1 << 25
_BLOCK_BATCHES = 8
Divides = Callable[[int], bool]  # whether, of a batch with that many rows, a worker needs only its own
_jobs: queue.SimpleQueue[tuple[Future[list[Batch]], Callable[[], list[Batch]]]] = queue.SimpleQueue()
_latest: list[Future[list[Batch]]] = []


class Reader(Protocol):
    @property
    def is_delicate(self) -> bool:
        """Its next block touches the script's random generators, so nothing else may run meanwhile."""

    def read(self, count: int, divides: Divides) -> list[Batch]:
        """About that many, and none at the end. Every worker makes the same calls."""


class Feed:
    def __init__(self, spec: Any, source: Callable[[], Any]) -> None:
        """`source` always gives the same iterator."""
        self.spec, self._source = spec, source
        self.divides: Divides = lambda _: False

    def __iter__(self) -> Feed:
        return self

    def __next__(self) -> Batch:
        batch: Batch = next(self._source())
        return batch


class FeedAhead(Feed):
    def __init__(self, spec: Any, source: Callable[[], Reader]) -> None:
        super().__init__(spec, source)
        self._ready: deque[Batch] = deque()
        self._coming: Future[list[Batch]] | None = None
        self._block = 1

    def __next__(self) -> Batch:
        if not self._ready:
            self._ready.extend((self._coming or self._order()).result())
            if not self._ready:
                raise StopIteration
            largest = max(1, *(batch.size for batch in self._ready))
            self._block = max(1, min(self._block * 2, _BLOCK_BATCHES, BLOCK_BYTES // largest))
            self._coming = self._order()
        return self._ready.popleft()

    def _order(self) -> Future[list[Batch]]:
        """Only the main thread orders blocks, so every worker reads the same ones in the same sequence."""
        future: Future[list[Batch]] = Future()
        reader = self._source()
        is_delicate = reader.is_delicate
        _start_reading()
        _latest[:] = [future]
        _jobs.put((future, functools.partial(reader.read, self._block, self.divides)))
        if is_delicate:
            settle()
        return future


def settle() -> None:
    """Waits until no block is being read."""
    wait(_latest)


@functools.cache
def _start_reading() -> None:
    def read() -> None:
        while True:
            future, job = _jobs.get()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            del future, job  # they hold a dataset

    threading.Thread(target=read, name="tfeks-feed", daemon=True).start()
