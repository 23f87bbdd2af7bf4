"""This worker's replicas: one for each of its GPUs, or a single one on the CPU."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from .. import task
from ..patches import around, wrap
from . import collectives

_MirroredStrategy = tf.distribute.MirroredStrategy
_construct_mirrored = _MirroredStrategy.__init__  # the script's own calls are refused
_LANES = 8  # buckets that travel at once on the ring, where one alone leaves the link idle between its turns
_FINDINGS = 4096  # more than one model needs


class Replicas:
    def __init__(self) -> None:
        # The launcher's check is content if JAX sees the GPU.
        if task.HAS_GPUS and importlib.util.find_spec("jax") and not tf.config.list_physical_devices("GPU"):
            task.fail("The worker has a GPU, but this TensorFlow cannot use it. Check the image's CUDA libraries.")
        found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        self.devices = [device.name for device in found]
        self.count = len(self.devices) * task.WORKERS  # over all workers
        self.first = len(self.devices) * task.INDEX
        # The fraction of the current batch that each replica holds. In variables, they reach any nested tf.function.
        self.shares = []
        self.lanes = []  # for each replica, what orders its sums: one for all of them, and more for buckets
        for device in self.devices:
            with tf.device(device):
                self.shares.append(tf.Variable(0.0, trainable=False))
                self.lanes.append([tf.Variable(0.0, trainable=False) for _ in range(1 + _LANES)])
        with tf.device("CPU:0"):
            self.findings = tf.Variable(tf.zeros(_FINDINGS, tf.bool), trainable=False)
            self.communicated = tf.Variable(0.0, trainable=False, dtype=tf.float64)  # seconds, as the first replica has
        # As in MirroredStrategy: NCCL cannot join the parts into which a script has split one GPU.
        self.has_nccl = task.USES_NCCL and len(tf.config.get_visible_devices("GPU")) == len(self.devices)
        self._scopes: list[Any] = []
        self.strategy = self._mirror() if len(self.devices) > 1 else None

    @property
    def can_time(self) -> bool:
        """Under `enable_op_determinism` a graph may not read the clock."""
        return task.IS_LEAD and not config.is_op_determinism_enabled()

    def gather(self, numbers: list[int]) -> Any:
        with tf.device("CPU:0"):
            own = tf.pad(tf.constant([numbers], tf.int64), [[task.INDEX, task.WORKERS - 1 - task.INDEX], [0, 0]])
            return collectives.total(own, collectives.WORKER_GROUP, task.WORKERS, "gather").numpy()

    def _mirror(self) -> Any:
        """The strategy only copies variables and runs replicas. Each replica updates its own copies, like a worker."""
        strategy = _MirroredStrategy.__new__(_MirroredStrategy)
        local_sums = tf.distribute.ReductionToOneDevice()  # the default's collective operations would meet ours
        _construct_mirrored(strategy, self.devices, local_sums)
        strategy.extended._get_cross_device_ops = lambda _: local_sums
        strategy.extended._use_merge_call = lambda: False
        return strategy

    def enter_scope(self) -> None:
        """For good, though `clear_session` forgets it."""
        if self.strategy and not tf.distribute.has_strategy():
            self._scopes.append(self.strategy.scope())
            self._scopes[-1].__enter__()
            # Through the graph: `tf.variable_creator_scope` would complain of never being left.
            tf.compat.v1.get_default_graph()._variable_creator_stack += [(100, _independent_copies)]

    def run(self, function: Callable[[int], Any]) -> Any:
        """Calls `function` with the number of each local replica, on its device, and returns the first result."""
        if self.strategy is None:
            with tf.device(self.devices[0]):
                return function(0)

        def on_replica() -> Any:
            return function(int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)))

        results = self.strategy.run(tf.autograph.experimental.do_not_convert(on_replica))
        return self.strategy.experimental_local_results(results)[0]


def _independent_copies(create: Callable[..., Any], **arguments: Any) -> Any:
    arguments |= {"synchronization": tf.VariableSynchronization.AUTO, "aggregation": tf.VariableAggregation.NONE}
    with tf.init_scope():  # a mirrored variable cannot be initialized inside a step that is being traced
        return create(**arguments)


@functools.cache
def replicas() -> Replicas:
    return Replicas()


def copies(variable: Any) -> list[Any]:
    """The `tf.Variable` of each local replica behind a variable of Keras's or TensorFlow's."""
    value = variable.value if isinstance(variable, keras.Variable) else variable
    whole = strategy.extended.value_container(value) if (strategy := replicas().strategy) else value
    return list(getattr(whole, "values", [whole]))


def value_of(variable: Any) -> Any:
    """A tensor, which costs nothing until the variable changes."""
    return copies(variable)[0].read_value()


def new_variable(value: Any) -> Any:
    return tf.Variable(value, trainable=False)


global_seed = context.global_seed


def unknown(graph: Any, known: list[Any]) -> list[Any]:
    """The variables of a traced step that Keras does not list, such as a counter of the script's, in order of use."""
    if graph is None:
        return []
    group = replicas()
    found = {id(first.handle): first for first in (copies(each)[0] for each in graph.variables)}
    for each in (*known, *group.shares, *tf.nest.flatten(group.lanes), group.findings, group.communicated):
        found.pop(id(copies(each)[0].handle), None)
    return [found[id(handle)] for handle in graph.external_captures if id(handle) in found]


def mirror_from_first_use() -> None:
    """Not at import, which would stop the script from configuring its devices."""
    keras.layers.Layer.__new__ = staticmethod(around(keras.layers.Layer.__new__, _after_replicas))
    for kind in (keras.optimizers.Optimizer, keras.metrics.Metric):
        wrap(kind, "__init__", _after_replicas)


def _after_replicas(create: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    if tf.executing_eagerly() and task.is_worker():
        replicas().enter_scope()
    return create(*arguments, **options)
