"""The same "unseeded" random numbers on every worker and in every attempt of a run.

A script that splits its data at random must hold out the same examples everywhere, and again after a restart. A seed
that the script sets itself replaces ours. TensorFlow's global seed is left unset, because with it the random
operations in a `tf.data` pipeline repeat themselves in every epoch.
"""

from __future__ import annotations

import os
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import tfeks_imports as imports

from . import task

_KEPT = task.CHECKPOINTS / "seed"
SEED = int(_KEPT.read_text()) if _KEPT.exists() else zlib.crc32(os.fsencode(task.RUN_DIR.name))
_source = random.Random(f"{SEED} generators")


def share() -> None:
    random.seed(SEED)
    os.register_at_fork(after_in_child=_source.seed)
    imports.after("numpy.random", _seed_numpy)
    imports.after("tensorflow.python.data.util.random_seed", _seed_datasets)


def fresh() -> int:
    return _source.getrandbits(31)


def keep() -> None:
    """With the checkpoints, so that a run that continues from them holds out the same examples."""
    if not _KEPT.exists():
        with task.replacing(_KEPT) as file:
            file.write(str(SEED).encode())


def _seed_numpy(module: ModuleType) -> None:
    module.seed(SEED)
    module.bit_generator.randbits = _source.getrandbits  # where default_rng() gets its entropy


def _seed_datasets(module: Any) -> None:
    """`Dataset.shuffle` and its kin, which still reshuffle in each epoch when they have a seed."""
    get_seed = module.get_seed

    def get_shared_seed(seed: Any) -> Any:
        from tensorflow.python.eager import context

        # A dataset made inside `interleave` is made anew each time, and with a seed would never change its order.
        unseeded = seed is None and context.global_seed() is None and context.executing_eagerly()
        return get_seed(fresh() if unseeded else seed)

    module.get_seed = get_shared_seed


@contextmanager
def shared_array_order() -> Iterator[None]:
    """While Keras builds its pipeline over arrays. Its shuffle takes no seed in 3.10; in 3.16 it needs none."""
    import numpy as np
    import tensorflow as tf
    from tensorflow.python.eager import context

    shuffle = tf.random.shuffle

    def shared_shuffle(indices: Any) -> Any:
        generator = np.random.default_rng(_source.getrandbits(64))
        return tf.ensure_shape(tf.numpy_function(generator.permutation, [indices], indices.dtype), indices.shape)

    if context.global_seed() is None:
        tf.random.shuffle = shared_shuffle
    try:
        yield
    finally:
        tf.random.shuffle = shuffle
