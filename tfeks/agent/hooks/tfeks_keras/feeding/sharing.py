"""Making each example on one worker only.

The workers agree on cheap orders for batches, such as file names, records or a batch's number. Where a batch is only
its examples put together, each worker makes its own rows, and nothing is sent. Otherwise they take turns to make a
whole batch, and hand out its rows.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from .. import peers, task
from ..devices import replicas
from ..generators import Generators
from . import batches, feed
from .agreeing import Agreed
from .batches import Batch
from .feed import Divides

Promise = Callable[[], Batch]  # they are called in the order in which they were given
_busy: list[Shared] = []


class Maker(Protocol):
    by_rows: bool  # it can make some of a batch's rows
    is_dense: bool  # no part of a batch is ragged or sparse
    parallel: int  # how many batches it can work on
    alone: bool  # worker 0 makes every batch
    dice: Dice

    def vet(self, order: Batch) -> Promise | None:
        """Sets `alone` unless every worker would make the same of an order. Worker 0 may have filled it on the way."""

    def make(self, order: Batch) -> Promise: ...

    def rest(self) -> None:
        """The script is about to run, and may change its data."""


class Dice:
    """The script's generators are the same on every worker, except those that the input draws from, while it does."""

    def __init__(self, model: Any) -> None:
        self._generators = Generators(model)
        self._start = self._generators.read()
        self._used: set[Any] = set()

    def level(self, channel: peers.Channel) -> None:
        self._start = self._generators.read()
        leads = channel.from_lead("the edge of an epoch", self._start)
        if not task.IS_LEAD:
            self._start = {key: leads.get(key, own) for key, own in self._start.items()}
            self.rewind()

    def rewind(self) -> None:
        self._generators.write({key: self._start[key] for key in self._generators.changed(self._start)})

    def learn(self) -> None:
        """After an example has been made."""
        self._used |= self._generators.changed(self._start).keys()

    def part(self) -> None:
        """Or each worker would augment its examples with the same numbers."""
        if not task.IS_LEAD:
            self.rewind()
            self._generators.reseed({key: self._start[key] for key in self._used}, task.INDEX)


class Shared:
    def __init__(self, orders: Agreed, maker: Maker) -> None:
        self._orders, self._maker = orders, maker
        self._pending: deque[Callable[[], Batch | Exception | None]] = deque()
        self._turn = 0
        self.is_delicate = True

    def read(self, count: int, divides: Divides) -> list[Batch]:
        maker = self._maker
        turn = 1 if maker.by_rows or maker.alone else task.WORKERS
        count = max(count, turn if divides(replicas().count) else 1)  # so that all send at once
        wanted = max(0, count + turn * (maker.parallel + 1) - len(self._pending))
        for order in self._orders.read_parts(wanted, self._needed):
            self._pending.append(self._place(order) or _kept(None))
        pieces = [_outcome(self._pending.popleft()) for _ in range(min(count, len(self._pending)))]
        return self._hand_out(pieces, divides) if pieces else []

    def _needed(self, worker: int, ahead: int, order: Batch) -> Batch | None:
        """What a worker makes of the order that comes after `ahead` others."""
        maker = self._maker
        if self.is_delicate:  # it is not settled yet
            return order
        if maker.by_rows and not maker.alone and order.rows >= replicas().count:
            return batches.cut(order, batches.rows_of(worker, order.rows))
        return order if worker == (0 if maker.alone else (self._turn + ahead) % task.WORKERS) else None

    def _place(self, order: Batch) -> Promise | None:
        maker, made = self._maker, None
        if self.is_delicate:
            _busy.append(self)
            self.is_delicate, self._turn = False, 0
            maker.dice.level(peers.data)
            made = None if maker.alone else maker.vet(order)
            maker.dice.part()
        own = self._needed(task.INDEX, 0, order)
        self._turn += 1
        if own is None or own.first is None:
            return own and (made or maker.make(own))
        promise = maker.make(own)

        def placed() -> Batch:
            piece = promise()
            return piece._replace(rows=order.rows, size=piece.size // piece.rows * order.rows, first=own.first)

        return placed

    def _hand_out(self, pieces: list[Any], divides: Divides) -> list[Batch]:
        for error in (each for each in pieces if isinstance(each, Exception)):
            batches.exchange(error)
        can_cut = [
            piece and self._maker.is_dense and divides(piece.rows) and batches.has_rows(piece) for piece in pieces
        ]
        sent = [piece and batches.for_sending(piece) for piece in pieces]
        size = max(piece.size if piece else 0 for piece in pieces)

        def letter(worker: int) -> Any:
            return size, [
                batches.cut(piece, batches.rows_of(worker, piece.rows)) if is_cut else piece
                for piece, is_cut in zip(pieces if worker == task.INDEX else sent, can_cut)
            ]

        whole = size, sent  # one pickle for all
        letters = [letter(n) if any(can_cut) or n == task.INDEX else whole for n in range(task.WORKERS)]
        sizes, received = zip(*batches.exchange(letters))
        return [batches.joined(list(filter(None, each)))._replace(size=max(sizes)) for each in zip(*received)]

    def rest(self) -> None:
        outcomes = list(map(_outcome, self._pending))
        self._pending = deque(map(_kept, outcomes))
        self._maker.rest()
        self._maker.dice.level(peers.control)
        self.is_delicate = True


def _outcome(promise: Callable[[], Any]) -> Any:
    try:
        return promise()
    except Exception as error:
        return error


def _kept(outcome: Any) -> Callable[[], Any]:
    return lambda: outcome


def rest() -> None:
    """Afterwards no input is being made, and every worker has worker 0's generators."""
    feed.settle()
    while _busy:
        _busy.pop().rest()
