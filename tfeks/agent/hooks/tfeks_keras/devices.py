"""This worker's replicas: one for each of its GPUs, or a single one on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from . import task

_MirroredStrategy = tf.distribute.MirroredStrategy
_construct_mirrored = _MirroredStrategy.__init__  # the script's own calls are refused
_FINDINGS = 4096  # more than one model needs


class Replicas:
    def __init__(self) -> None:
        found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        self.devices = [device.name for device in found]
        self.count = len(self.devices) * task.WORKERS  # over all workers
        self.first = len(self.devices) * task.INDEX
        # The fraction of the current batch that each replica holds. In variables, they reach any nested tf.function.
        self.shares = []
        for device in self.devices:
            with tf.device(device):
                self.shares.append(tf.Variable(0.0, trainable=False))
        with tf.device("CPU:0"):
            self.findings = tf.Variable(tf.zeros(_FINDINGS, tf.bool), trainable=False)
        self._scopes: list[Any] = []
        self.strategy = self._mirror() if len(self.devices) > 1 else None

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


def mirror_from_first_use() -> None:
    """Not at import, which would stop the script from configuring its devices."""
    for kind, name in (
        (keras.layers.Layer, "__new__"),
        (keras.optimizers.Optimizer, "__init__"),
        (keras.metrics.Metric, "__init__"),
    ):
        wrapper = _after_replicas(getattr(kind, name))
        setattr(kind, name, staticmethod(wrapper) if name == "__new__" else wrapper)


def _after_replicas(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if tf.executing_eagerly() and task.is_worker():
            replicas().enter_scope()
        return original(*arguments, **options)

    return wrapper
