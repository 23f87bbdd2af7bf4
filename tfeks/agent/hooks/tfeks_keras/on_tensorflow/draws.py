"""Random numbers inside a step: the same on every replica for the whole batch, and apart for its own rows.

TensorFlow's own random operations keep a position that can be neither shared nor saved. In a step they become
stateless ones, whose seeds come from a variable. Outside one they do so too if the script has set no seed.
"""

from __future__ import annotations

import functools
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_random_ops, gen_stateless_random_ops, gen_stateless_random_ops_v2

from .. import seeds
from ..patches import around, wrap
from .replica import current

_SEED_STRIDE = 1_000_003
_STATELESS: dict[str, Callable[..., Any]] = {
    "random_standard_normal": lambda seed, shape, dtype: tf.random.stateless_normal(shape, seed, dtype=dtype),
    "truncated_normal": lambda seed, shape, dtype: tf.random.stateless_truncated_normal(shape, seed, dtype=dtype),
    "random_uniform": lambda seed, shape, dtype: tf.random.stateless_uniform(shape, seed, dtype=dtype),
    "random_uniform_int": lambda seed, shape, low, high: tf.random.stateless_uniform(shape, seed, low, high, low.dtype),
    "random_shuffle": lambda seed, value: tf.random.experimental.stateless_shuffle(value, seed),
    "multinomial": lambda seed, logits, count, output_dtype: tf.random.stateless_categorical(
        logits, count, seed, output_dtype
    ),
    "random_gamma": lambda seed, shape, alpha: tf.random.stateless_gamma(
        tf.concat([shape, tf.shape(alpha, shape.dtype)], 0), seed, alpha, dtype=alpha.dtype
    ),
}
# What each stateless operation gives while it is frozen, from its arguments. Dropout keeps everything at 0.9.
_FROZEN: dict[Any, dict[str, Callable[..., Any]]] = {
    gen_stateless_random_ops_v2: {
        "stateless_random_uniform_v2": lambda *_, **__: 0.9,
        "stateless_random_uniform_int_v2": lambda *_, minval, **__: minval,
        "stateless_random_uniform_full_int_v2": lambda *_, **__: 1,
        "stateless_random_normal_v2": lambda *_, **__: 0.4,
        "stateless_truncated_normal_v2": lambda *_, **__: 0.4,
        "stateless_random_gamma_v3": lambda *_, alpha, **__: alpha,
        "stateless_shuffle": lambda value, *_, **__: value,
    },
    gen_stateless_random_ops: {
        "stateless_multinomial": lambda logits, *_, **__: tf.argmax(logits, axis=1)[:, None],
        "stateless_random_binomial": lambda *_, counts, probs, **__: tf.round(counts * probs),
    },
}


@functools.cache
def _generator() -> Any:
    return keras.random.SeedGenerator(seeds.SEED % 2**31, name="tfeks_draws")


def prepare(kind: str) -> None:
    """For a new step. With a seed of the script's, a new training step starts the numbers over, as in one process."""
    generator = _generator()
    if kind == "train" and (seed := context.global_seed()) is not None:
        generator.state.assign([seed % 2**31, 1 << 30])  # far from a layer's generator with the same seed


def install() -> None:
    wrap(keras.random.SeedGenerator, "next", _next_seed)
    for name, stateless in _STATELESS.items():
        wrap(gen_random_ops, name, functools.partial(_draw, stateless))


def _next_seed(draw: Callable[..., Any], generator: Any, ordered: bool = True) -> Any:
    seed, replica = draw(generator, ordered), current()
    if replica is None or replica.count == 1:
        return seed
    if replica.divided:  # or every replica would use the same dropout masks
        return seed + tf.constant([replica.index * _SEED_STRIDE % 2**30, 0], seed.dtype)
    if generator not in replica.usage.generators:
        replica.usage.generators.append(generator)
    return seed


def _draw(stateless: Callable[..., Any], plain: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    others = {name: value for name, value in options.items() if name not in ("seed", "seed2", "name")}
    if current():
        return stateless(_generator().next(), *arguments, **others)
    by_script = tf.executing_eagerly() and threading.current_thread() is threading.main_thread()
    if by_script and not (options.get("seed") or options.get("seed2")):
        return stateless([seeds.fresh(), 0], *arguments, **others)
    return plain(*arguments, **options)


@contextmanager
def frozen() -> Iterator[None]:
    """So that a row's draws do not depend on which replica has it, and so that Python's generators stay as they are.

    Other threads, which may be reading the next batches, notice nothing.
    """

    def constant(value: Callable[..., Any], plain: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        drawn, replica = plain(*arguments, **options), current()
        if replica and replica.divided:
            return tf.broadcast_to(tf.cast(value(*arguments, **options), drawn.dtype), tf.shape(drawn))
        return drawn

    def private(own: Callable[..., Any], plain: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        return (own if current() else plain)(*arguments, **options)

    with ExitStack() as stack:
        wrappers = [
            (module, name, functools.partial(constant, value))
            for module, values in _FROZEN.items()
            for name, value in values.items()
        ]
        legacy = np.random.RandomState(np.random.MT19937(0))  # given only a seed, it would first draw from ours
        for module, own in ((random, random.Random(0)), (np.random, legacy)):
            names = [name for name in module.__all__ if hasattr(own, name)]
            wrappers += [(module, name, functools.partial(private, getattr(own, name))) for name in names]
        for module, name, wrapper in wrappers:
            stack.enter_context(mock.patch.object(module, name, around(getattr(module, name), wrapper)))
        yield
