"""Batches that are known to be the same on every worker.

Each worker reads its own, and they compare fingerprints. Where a batch differs, worker 0 sends its own, so no pipeline
can make workers overlap, skip examples or end apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from .. import task
from . import batches
from .batches import Batch
from .feed import Divides


class Agreed:
    is_delicate = False

    def __init__(self, own: Iterator[Batch], *, is_final: bool = True) -> None:
        """A worker other than the first may have nothing to read. File names and records are not `is_final`."""
        self._own, self._is_final = own, is_final
        self._ended = False

    def read(self, count: int, divides: Divides) -> list[Batch]:
        return self.read_parts(count, lambda worker, place, batch: batch)

    def read_parts(self, count: int, needed: Callable[[int, int, Batch], Batch | None]) -> list[Batch]:
        """Of a batch that has to be sent, a worker gets only the data that is `needed` there."""
        if self._ended:
            return []
        try:
            own = list(itertools.islice(self._own, count))
        except Exception as error:
            batches.gather(error)
        reports = batches.gather([batch._replace(data=None) for batch in own])
        self._ended = len(reports[0]) < count
        if all(report == reports[0] for report in reports):
            return own
        if self._is_final:
            task.note_once(
                "the input pipeline gives each worker different batches, so worker 0 sends its own to the others. "
                "That is correct but slower; a pipeline with seeds and a fixed order avoids it."
            )
        sent = list(map(batches.for_sending, own)) if task.IS_LEAD else []
        parts = [
            [needed(n, *each) or each[1]._replace(data=None) for each in enumerate(sent)] for n in range(task.WORKERS)
        ]
        is_whole = all(part is batch for letter in parts for part, batch in zip(letter, sent))  # one pickle for all
        return list(batches.exchange([sent] * task.WORKERS if is_whole else parts)[0])
