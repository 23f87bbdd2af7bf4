"""This worker's devices. Outside a step its variables are ordinary arrays on the first of them."""

from __future__ import annotations

import functools
from typing import Any

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils

from .. import task
from . import joining


class Replicas:
    def __init__(self) -> None:
        if task.HAS_GPUS and jax.default_backend() == "cpu":
            task.fail("The worker has a GPU, but this JAX cannot use it. Put jax[cuda12] in training.requirements.")
        self.devices, self.count = jax.local_devices(), jax.device_count()
        in_order = sorted(jax.devices(), key=lambda device: device.process_index)
        self.distribution = keras.distribution.DataParallel(devices=in_order)
        self.by_rows = self.distribution.get_data_layout((None,)).backend_layout
        self.everywhere = jax.sharding.NamedSharding(self.by_rows.mesh, jax.sharding.PartitionSpec())

    def enter_scope(self) -> None:
        """Only a step has one, so that a worker can make or use a model by itself."""
        if keras.distribution.distribution() is not None:
            joining.refuse()

    def gather(self, numbers: list[int]) -> Any:
        rows = multihost_utils.process_allgather(np.array([task.INDEX, *numbers], np.int32))
        if rows[:, 0].tolist() != list(range(task.WORKERS)):
            task.fail(f"JAX has put the workers in another order: {rows[:, 0]}.")
        return rows[:, 1:]

    def replicated(self, value: Any) -> Any:
        """Every worker gives the same value. JAX's own way would send it to the others, to compare."""
        shards = [jax.device_put(value, device) for device in self.devices]
        return jax.make_array_from_single_device_arrays(shards[0].shape, self.everywhere, shards)


def local(value: Any) -> Any:
    """This worker's copy of a replicated array."""
    return value.addressable_data(0) if isinstance(value, jax.Array) else value


@functools.cache
def replicas() -> Replicas:
    return Replicas()


def copies(variable: Any) -> list[Any]:
    return [variable]


def value_of(variable: Any) -> Any:
    """A copy, as a step reuses the memory of the arrays that it gets."""
    return np.array(variable.numpy())


def new_variable(value: Any) -> Any:
    return keras.Variable(value, trainable=False)


def global_seed() -> None:
    """JAX has none."""
