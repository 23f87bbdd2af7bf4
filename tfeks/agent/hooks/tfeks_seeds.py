"""Seeds what a script splits its data with, unless it sets seeds itself. All trials of a sweep get the same seed.

Their weights still start differently, as on one machine, so a sweep can also repeat a setting or make an ensemble.
"""

from __future__ import annotations

import functools
import os
import random
import zlib
from types import ModuleType, SimpleNamespace
from typing import Any

import tfeks_imports as imports

SWEEP = os.environ.get("TFEKS_SWEEP_ID")
_SEEDED = "TFEKS_SEEDED"


def of(name: str) -> int:
    return zlib.crc32(os.fsencode(name))


def install() -> None:
    """For a trial of one process. Several could need numbers of their own, and `strategy: keras` seeds for itself."""
    level = os.environ.get("LOCAL_RANK", "")  # under torchrun the script is not the first process
    if SWEEP and os.environ.get(_SEEDED) != level:  # a script's subprocesses must not all draw the same numbers
        os.environ[_SEEDED], seed = level, of(SWEEP)
        share(seed, random.Random(f"{seed} generators"))
        spare_weights(None)
        imports.after("torch.utils.data.dataset", functools.partial(_seed_random_split, seed))


def share(seed: int, source: random.Random) -> None:
    """Python's and NumPy's numbers. `source` seeds the generators that are made later."""

    def seed_numpy(module: ModuleType) -> None:
        module.seed(seed)
        module.bit_generator.randbits = source.getrandbits  # where default_rng() gets its entropy

    random.seed(seed)
    os.register_at_fork(after_in_child=source.seed)
    imports.after("numpy.random", seed_numpy)


def spare_weights(seed: int | None) -> None:
    """Keras seeds its layers from `random`. A deeper model would also shift a split that comes after it."""
    source, plain = SimpleNamespace(randint=random.Random(seed).randint), random.seed

    def seeded_by_script(*arguments: Any, **options: Any) -> None:
        source.randint = random.randint
        plain(*arguments, **options)

    seeded_by_script.__module__, seeded_by_script.__qualname__ = "random", "seed"  # for pickle
    random.seed = seeded_by_script
    imports.after("keras.src.random.seed_generator", lambda module: setattr(module, "python_random", source))


def _seed_random_split(seed: int, module: Any) -> None:
    """PyTorch has one generator for the weights and for `random_split`."""
    default, randperm = module.default_generator, module.randperm
    unseeded, own = default.initial_seed(), type(default)().manual_seed(seed)

    def shared(count: int, *, generator: Any = None) -> Any:
        is_left_to_chance = generator in (None, default) and default.initial_seed() == unseeded
        return randperm(count, generator=own if is_left_to_chance else generator)

    module.randperm = shared
