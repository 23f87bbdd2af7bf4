"""Splitting a tf.data pipeline in two: one that settles which examples each batch has, and the maps that load them.

A map gives one element for each that it gets, so it can wait until after any stage that looks only at positions.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import _VariantDataset
from tensorflow.python.data.util import nest, structure

from . import functions, shuffles, tensors

_MAPS = ("_MapDataset", "_ParallelMapDataset")
_BATCHES = ("_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset")
_BY_POSITION: dict[str, Callable[[Any, Any], Any]] = {
    "_PrefetchDataset": lambda stage, source: source,
    "_OptionsDataset": lambda stage, source: source,
    "_AssertCardinalityDataset": lambda stage, source: type(stage)(source, stage._expected_cardinality),
    "_RepeatDataset": lambda stage, source: source.repeat(stage._count),
    "_TakeDataset": lambda stage, source: source.take(stage._count),
    "_SkipDataset": lambda stage, source: source.skip(stage._count),
    "_ShardDataset": lambda stage, source: source.shard(stage._num_shards, stage._index),
    "_ShuffleDataset": lambda stage, source: _VariantDataset(shuffles.moved(stage, source), source.element_spec),
}
_REORDERING = ("_SkipDataset", "_ShardDataset", "_ShuffleDataset")
_FILES = re.compile(r"_?(TFRecord|TextLine|FixedLengthRecord)Dataset(V\d)?")
_WORK = re.compile(r"(Parallel)?MapDataset.*|.*(PyFunc|ReadFile|Decode).*")


class Map(NamedTuple):
    apply: Callable[[Any], Any]  # to an element, in a graph
    parallel: Any  # its num_parallel_calls
    is_light: bool


class Split(NamedTuple):
    orders: Any  # a dataset
    before: tuple[Map, ...] = ()  # of each example
    batch: Any = None  # the stage that puts those together, if there are any. An order then has a row for each
    after: tuple[Map, ...] = ()  # of each element that is left
    is_reordered: bool = False  # the maps get their elements in another order than the script wrote
    obstacle: str = ""  # the stage before which the script's work stays in `orders`

    @property
    def has_maps(self) -> bool:
        return bool(self.before or self.after)

    @property
    def is_by_rows(self) -> bool:
        """Some of a batch's rows can be made without the others."""
        is_plain = self.batch is not None and not hasattr(self.batch, "_padded_shapes")
        return is_plain and all(each.is_light for each in self.after)


def split(stage: Any) -> Split:
    kind = type(stage).__name__
    if kind == "_ZipDataset":
        return _split_zip(stage)
    if kind == "_DenseToRaggedDataset":
        below = split(stage._input_dataset)
        return _split_map(stage._mapped_dataset, below) if below.has_maps else _whole(stage, below)
    if kind not in (*_MAPS, *_BATCHES, *_BY_POSITION):
        return Split(stage, obstacle=_obstacle(stage))
    below = split(stage._input_dataset)
    if kind in _MAPS:
        return _split_map(stage, below)
    if not below.has_maps:
        return _whole(stage, below)
    if kind in _BATCHES:
        if below.batch is not None or not _has_one_shape(below.orders.element_spec):
            return Split(stage, obstacle=_name(stage))
        orders = below.orders.batch(stage._batch_size, stage._drop_remainder)
        return below._replace(orders=orders, before=below.after, batch=stage, after=())
    if kind == "_ShuffleDataset" and not shuffles.can_move(stage):
        return Split(stage, obstacle=_name(stage))
    orders = _BY_POSITION[kind](stage, below.orders)
    return below._replace(orders=orders, is_reordered=below.is_reordered or kind in _REORDERING)


def _whole(stage: Any, below: Split) -> Split:
    return Split(stage, obstacle=below.obstacle)


def _split_map(stage: Any, below: Split) -> Split:
    function, given, made = stage._map_func.function, stage._input_dataset.element_spec, stage.element_spec
    is_light = functions.is_light(function)
    if not below.has_maps:
        if is_light:
            return _whole(stage, below)
        if not _makes_orders(stage._input_dataset, made):
            return Split(stage, obstacle=below.obstacle or _name(stage))

    def apply(element: Any) -> Any:
        """Tracing the script's function again could bind other values than it had."""
        flat = function._call_flat(structure.to_tensor_list(given, element), function.captured_inputs)
        return structure.from_compatible_tensor_list(made, tf.nest.flatten(flat))

    return below._replace(after=(*below.after, Map(apply, getattr(stage, "_num_parallel_calls", None), is_light)))


def _split_zip(stage: Any) -> Split:
    branches = list(map(split, nest.flatten(stage._datasets)))
    obstacle = next(filter(None, (each.obstacle for each in branches)), "")
    if not any(each.has_maps for each in branches):
        return Split(stage, obstacle=obstacle)
    if any(each.batch is not None or not _makes_orders(each.orders, None) for each in branches):
        return Split(stage, obstacle=_name(stage))

    def on_branch(number: int, apply: Callable[[Any], Any], element: Any) -> Any:
        parts = nest.flatten_up_to(stage._datasets, element)
        return nest.pack_sequence_as(stage._datasets, [*parts[:number], apply(parts[number]), *parts[number + 1 :]])

    maps = tuple(
        each._replace(apply=functools.partial(on_branch, number, each.apply))
        for number, branch in enumerate(branches)
        for each in branch.after
    )
    orders = tf.data.Dataset.zip(nest.pack_sequence_as(stage._datasets, [each.orders for each in branches]))
    return Split(orders, after=maps, is_reordered=any(each.is_reordered for each in branches), obstacle=obstacle)


def _has_one_shape(spec: Any) -> bool:
    return all(isinstance(part, tf.TensorSpec) and part.shape.is_fully_defined() for part in nest.flatten(spec))


def _bytes(spec: Any) -> int:
    return sum(part.shape.num_elements() * part.dtype.size for part in nest.flatten(spec))


def _makes_orders(dataset: Any, made: Any) -> bool:
    """Orders are copied and compared, so they must be plain values, and not a large array that a map picks from."""
    spec = dataset.element_spec
    kinds = (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec)
    if not all(isinstance(part, kinds) and part.dtype not in (tf.variant, tf.resource) for part in nest.flatten(spec)):
        return False
    if not _has_one_shape(spec) or _bytes(spec) < 1024:
        return True
    is_picked_from = made is not None and _has_one_shape(made) and _bytes(spec) > 16 * _bytes(made)
    return not is_picked_from and not _repeats_one(dataset)


def _repeats_one(stage: Any) -> bool:
    kind = type(stage).__name__
    return kind == "_TensorDataset" or (
        kind in ("_ZipDataset", *_BY_POSITION) and any(map(_repeats_one, stage._inputs()))
    )


def _operations(stage: Any) -> set[str]:
    names = [each.function.name for each in stage._functions() if not functions.is_light(each.function)]
    return set().union(*map(functions.operations, names))


def _obstacle(stage: Any) -> str:
    """Its name, if it has work in it or before it that the workers could otherwise have shared."""
    if "GeneratorDataset" in (own := _operations(stage)):
        return "from_generator"
    if any(map(_WORK.fullmatch, own)):
        return _name(stage)
    below = list(map(split, stage._inputs()))
    return _name(stage) if any(each.has_maps for each in below) else next(filter(None, (b.obstacle for b in below)), "")


def _name(stage: Any) -> str:
    """That of the method which has made it."""
    words = re.findall(r"[A-Z][a-z]+", type(stage).__name__.replace("Parallel", "").partition("Dataset")[0])
    return "_".join(words).lower() or type(stage).__name__


def reads_records(dataset: Any) -> bool:
    """From files, in every pass."""
    kinds = {kind for stage in tensors.stages(dataset) for kind in (type(stage).__name__, *_operations(stage))}
    return "CacheDataset" not in kinds and any(map(_FILES.fullmatch, kinds))
