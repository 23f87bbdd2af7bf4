"""The same "unseeded" random numbers on every worker, in every attempt of a run and in every trial of a sweep.

A script that splits its data at random must hold out the same examples everywhere, and again after a restart. A seed
that the script sets itself replaces ours. TensorFlow's global seed is left unset, because with it the random
operations in a `tf.data` pipeline repeat themselves in every epoch.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tfeks_imports as imports
import tfeks_seeds

from . import task

_KEPT = task.CHECKPOINTS / "seed"
_KEPT_FOR_WEIGHTS = task.CHECKPOINTS / "seed-of-weights"  # a trial's, which it does not share
_OWN = tfeks_seeds.of(task.RUN_DIR.name)
if _KEPT.exists():
    SEED, _FOR_WEIGHTS = (
        int(_KEPT.read_text()),
        int(_KEPT_FOR_WEIGHTS.read_text()) if _KEPT_FOR_WEIGHTS.exists() else None,
    )
else:
    SEED, _FOR_WEIGHTS = (tfeks_seeds.of(tfeks_seeds.SWEEP), _OWN) if tfeks_seeds.SWEEP else (_OWN, None)
_source = random.Random(f"{SEED} generators")


def share() -> None:
    tfeks_seeds.share(SEED, _source)
    if _FOR_WEIGHTS is not None:
        tfeks_seeds.spare_weights(_FOR_WEIGHTS)
    imports.after("tensorflow.python.data.util.random_seed", _seed_datasets)


def fresh() -> int:
    return _source.getrandbits(31)


def keep() -> None:
    """With the checkpoints, so that a run that continues from them holds out the same examples."""
    for path, seed in ((_KEPT_FOR_WEIGHTS, _FOR_WEIGHTS), (_KEPT, SEED)):
        if seed is not None and not path.exists():
            with task.replacing(path) as file:
                file.write(str(seed).encode())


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
