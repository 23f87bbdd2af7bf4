"""Shuffles that can be moved. A copy shares the original's count of passes, and so gives the order that it would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gen_dataset_ops

from ..patches import wrap


def install() -> None:
    wrap(gen_dataset_ops, "shuffle_dataset_v3", _shuffle)


def _shuffle(shuffle: Callable[..., Any], source: Any, **options: Any) -> Any:
    if not tf.executing_eagerly():
        return shuffle(source, **options)
    with tf.device("CPU:0"):
        seeds = options["seed"], options["seed2"], bool(options["reshuffle_each_iteration"])
        generator = gen_dataset_ops.anonymous_seed_generator(*seeds)
    options["seed_generator"] = generator.handle
    made = shuffle(source, **options)
    made.tfeks_recipe = options, generator  # which lives as long as this does
    return made


def can_move(stage: Any) -> bool:
    return hasattr(stage._variant_tensor, "tfeks_recipe")


def moved(stage: Any, source: Any) -> Any:
    """The variant tensor of that shuffle over another dataset."""
    options = stage._variant_tensor.tfeks_recipe[0] | source._flat_structure
    return tf.raw_ops.ShuffleDatasetV3(input_dataset=source._variant_tensor, **options)
