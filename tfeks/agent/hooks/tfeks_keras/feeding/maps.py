"""Running a split pipeline's maps on this worker's orders."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import _VariantDataset

from .. import speed, task
from . import batches, functions, pipeline, sharing, tensors
from .agreeing import Agreed
from .batches import Batch
from .feed import Divides, Reader
from .pipeline import Map, Split
from .sharing import Dice, Promise, Shared
from .tensors import untouched

_SAMPLE = 8  # examples
_PLENTY = 1 << 20  # more batches than are ever ordered
_differing: list[bool] = []  # a pipeline has had other constants on other workers. A sample may hide that in the next


class Maps:
    parallel = 1

    def __init__(self, model: Any, dataset: Any, split: Split) -> None:
        self._dataset, self._split, self.dice = dataset, split, Dice(model)
        self.is_dense = tensors.is_dense(dataset.element_spec)
        self.by_rows = self.is_dense and split.is_by_rows
        self.alone = bool(_differing)
        self._is_vetted = self._needs_its_order = False
        spec = split.orders.element_spec
        self._spec = tensors.of_any_length(spec) if split.before else spec
        self._kinds = tensors.specs(self._spec)
        self._reads = task.IS_LEAD or bool(split.obstacle) or not pipeline.reads_records(split.orders)
        self._orders = tensors.batches_of(split.orders.prefetch(2).with_options(dataset.options()), compared=True)
        self._queue = tf.queue.FIFOQueue(_PLENTY, [tf.int64, *(each.dtype for each in self._kinds)])
        waiting = tf.data.Dataset.from_tensors(0).repeat().map(untouched(lambda _: tuple(self._queue.dequeue())))
        made = self._mapped(waiting.take_while(untouched(lambda rows, *_: rows >= 0)), is_trial=False)
        self._line = tensors.batches_of(made.prefetch(_PLENTY), compared=False)
        self._made: _Results | None = None

    def start(self) -> Reader:
        """A pass gets a new iterator, so that seeded operations start over as they do in one process."""
        sharing.rest()
        if made := self.close():
            made.drain()
        if self._needs_its_order:
            return self._whole()
        return _Either(Shared(Agreed(self._orders() if self._reads else iter(()), is_final=False), self), self._whole)

    def _whole(self) -> Reader:
        return Agreed(tensors.batches_of(self._dataset, compared=True)())

    def close(self) -> _Results | None:
        made, self._made = self._made, None
        if made:
            with tf.device("CPU:0"):
                self._queue.enqueue([-1, *(tf.zeros((), each.dtype) for each in self._kinds)])
        return made

    def rest(self) -> None:
        """It holds nothing of the script's."""

    def make(self, order: Batch) -> Promise:
        with tf.device("CPU:0"):
            self._made = self._made or _Results(self._line())
            self._queue.enqueue(self._packed(order))
        return self._made.next

    def _packed(self, order: Batch) -> tuple[Any, ...]:
        return tf.constant(len(order.held), tf.int64), *tensors.converted(self._kinds, order.data)

    def vet(self, order: Batch) -> None:
        """Worker 0 calls nothing more than one process would, until the maps are known not to count their calls."""
        if self._is_vetted:
            return
        self._is_vetted = True
        sample = batches.cut(order, range(_SAMPLE)) if self.by_rows else order
        assert sample
        with tf.device("CPU:0"):
            once = self._mapped(tf.data.Dataset.from_tensors(self._packed(sample)), is_trial=True)
            trial = functools.partial(self._trial, tensors.batches_of(once, compared=True))
        reports = batches.gather(set() if task.IS_LEAD else {trial(), trial()})
        if any(len(report) > 1 for report in reports):
            self.alone, self._needs_its_order = True, self._split.is_reordered
            who = "every worker runs the whole pipeline" if self._needs_its_order else "worker 0 makes every batch"
            speed.note_undivided(f"{who}, because a `map` gives other results in later calls")
            if self._needs_its_order:
                raise _OrderMatters
        elif len(set().union(*reports, batches.gather(task.IS_LEAD and {trial()})[0])) > 1:
            self.alone = True
            _differing.append(True)
            speed.note_undivided("worker 0 makes every batch, because a `map` gives other results on other workers")

    def _trial(self, start: Callable[[], Iterator[Batch]]) -> int | None:
        try:
            with suppress(tf.errors.OpError):  # if it is the script's, the real batch has it too
                return next(start()).fingerprint
            return None
        finally:
            self.dice.learn()
            self.dice.rewind()

    def _mapped(self, orders: Any, *, is_trial: bool) -> Any:
        """On the way each element carries the number of rows in its batch."""

        def unpack(rows: Any, *flat: Any) -> Any:
            rows = tf.reshape(rows, ())
            order = tensors.pack(self._spec, map(tf.ensure_shape, flat, [each.shape for each in self._kinds]))
            return tf.fill([rows], rows) if split.before else rows, order

        split, apply = self._split, functools.partial(_map, is_trial=is_trial)
        dataset = orders.map(untouched(unpack))
        if split.before:
            examples = functools.reduce(apply, split.before, dataset.unbatch())
            rows = untouched(lambda rows, *_: rows)
            dataset = examples.group_by_window(rows, untouched(self._batch), window_size_func=rows)
        dataset = functools.reduce(apply, split.after, dataset).map(untouched(lambda _, batch: batch))
        options = tf.data.Options().merge(self._dataset.options())
        options.deterministic = True
        made = _VariantDataset(dataset._variant_tensor, tensors.of_any_length(self._dataset.element_spec))
        return made.with_options(options)

    def _batch(self, rows: Any, examples: Any) -> Any:
        stage = self._split.batch
        if hasattr(stage, "_padded_shapes"):
            return examples.padded_batch(rows, ((), stage._padded_shapes), (None, stage._padding_values))
        spec = tf.TensorSpec([None], tf.int64), tensors.of_any_length(stage.element_spec)  # ragged_batch declares more
        return _VariantDataset(examples.batch(rows)._variant_tensor, spec)


def _map(dataset: Any, step: Map, *, is_trial: bool) -> Any:
    """In a trial every worker draws the same numbers, in one order. Otherwise each has its own."""
    traced = dataset.map(untouched(lambda rows, element: (rows, step.apply(element))))
    function = traced._map_func.function
    options = {
        "input_dataset": dataset._variant_tensor,
        "other_arguments": function.captured_inputs,
        "f": functions.reseeded(function.name, 0 if is_trial else task.INDEX, unseeded_too=is_trial),
        "preserve_cardinality": True,
        **traced._flat_structure,
    }
    if is_trial or step.parallel is None:
        variant = tf.raw_ops.MapDataset(**options)
    else:
        variant = tf.raw_ops.ParallelMapDatasetV2(num_parallel_calls=step.parallel, deterministic="true", **options)
    made = _VariantDataset(variant, traced.element_spec)
    made.traced = traced  # which keeps its functions defined
    return made


class _Results:
    def __init__(self, made: Iterator[Batch]) -> None:
        self._made = made
        self._error: Exception | None = None

    def next(self) -> Batch:
        """After an error an example is missing, and a batch would wait for it for ever."""
        if self._error:
            raise self._error
        try:
            return next(self._made)
        except Exception as error:
            self._error = error
            raise

    def drain(self) -> None:
        while True:
            with suppress(tf.errors.OpError):
                if next(self._made, None) is None:
                    return


class _OrderMatters(Exception):
    pass


class _Either:
    def __init__(self, shared: Shared, whole: Callable[[], Reader]) -> None:
        self._reader: Reader = shared
        self._whole = whole

    @property
    def is_delicate(self) -> bool:
        return self._reader.is_delicate

    def read(self, count: int, divides: Divides) -> list[Batch]:
        try:
            return self._reader.read(count, divides)
        except _OrderMatters:
            self._reader = self._whole()
            return self._reader.read(count, divides)
