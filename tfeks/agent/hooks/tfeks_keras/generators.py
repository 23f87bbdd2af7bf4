"""The script's random generators, so that after a restart they go on as if the skipped training had drawn from them."""

from __future__ import annotations

import gc
import pickle
import random
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np

from . import state

States = dict[tuple[int, int], bytes]
_KINDS = {random.Random, np.random.RandomState, np.random.Generator, keras.random.SeedGenerator}


class Generators:
    """Those that exist when a fit starts. Another process knows each by the state that it has at that moment."""

    def __init__(self, model: Any) -> None:
        """The model's own are left to its steps. So are those whose state a step on JAX has taken."""
        own = set(map(id, model.variables))
        self._generators: dict[tuple[int, int], Any] = {}
        twins: Counter[int] = Counter()
        for generator in [each for each in gc.get_objects() if type(each) in _KINDS]:
            is_keras = isinstance(generator, keras.random.SeedGenerator)
            if is_keras and (id(generator.state) in own or generator.state._value is None):
                continue
            checksum = zlib.crc32(repr(pickle.loads(_get(generator))).encode())
            twins[checksum] += 1
            self._generators[checksum, twins[checksum]] = generator

    def read(self) -> States:
        return {key: _get(generator) for key, generator in self._generators.items()}

    def changed(self, since: States) -> States:
        return {key: value for key, value in self.read().items() if value != since[key]}

    def write(self, states: States) -> None:
        for key in states.keys() & self._generators.keys():
            _set(self._generators[key], pickle.loads(states[key]))

    def reseed(self, states: States, worker: int) -> None:
        """From those states, and differently on each worker."""
        for key, value in states.items():
            generator, seed = self._generators[key], zlib.crc32(repr(pickle.loads(value)).encode(), worker) >> 1
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            elif isinstance(generator, keras.random.SeedGenerator):
                _set(generator, [seed, 0])
            else:
                generator.seed(seed)


def _get(generator: Any) -> bytes:
    """Without arrays, whose pickles depend on NumPy's version."""
    if isinstance(generator, random.Random):
        found: Any = generator.getstate()
    elif isinstance(generator, keras.random.SeedGenerator):
        found = generator.state.numpy()
    else:
        found = (
            generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)
        )
    return pickle.dumps(_plain(found))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def _set(generator: Any, value: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(value)
    elif isinstance(generator, keras.random.SeedGenerator):
        state.write([generator.state], [np.asarray(value, generator.state.dtype)])
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = value
    else:
        generator.set_state(value)
