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

    def __init__(self) -> None:
        self._generators: dict[tuple[int, int], Any] = {}
        twins: Counter[int] = Counter()
        for generator in [each for each in gc.get_objects() if type(each) in _KINDS]:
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
        state.write([generator.state], [value])
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = value
    else:
        generator.set_state(value)
