"""The one operation with which replicas exchange tensors: a sum over a group."""

from __future__ import annotations

import zlib
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from .. import task

WORKER_GROUP, REPLICA_GROUP = 7001, 7002  # clear of the group keys that tf.distribute hands out


def serve_when_tensorflow_starts() -> None:
    """As late as possible, so that the script can still configure devices and threads. It waits for no one."""
    start = context.Context.ensure_initialized

    def serve_and_start(self: Any) -> None:
        context.Context.ensure_initialized = start
        if task.is_worker() and task.backend() == "tensorflow" and task.take_port():
            self.configure_collective_ops(
                collective_leader="/job:worker/replica:0/task:0", device_filters=(f"/job:worker/task:{task.INDEX}",)
            )
            server = tf.train.ServerDef(
                cluster=tf.train.ClusterSpec({"worker": task.addresses()}).as_cluster_def(),
                job_name="worker",
                task_index=task.INDEX,
                protocol="grpc",
                default_session_config=self.config,
            )
            self.enable_collective_ops(server)
        start(self)

    context.Context.ensure_initialized = serve_and_start


def total(value: Any, group: int, size: int, name: object, order: Any = None, *, nccl: bool = False) -> Any:
    """The sum of `value` over a group. Members meet by `name`, so it does not matter who traced what, or when.

    In a graph, sums with the same variable as `order` run one after another, and others side by side. Such sums
    need no name, and one whose size varies can have none: TensorFlow ties a key to a size. NCCL hangs unless
    every replica starts its sums in one order, so those that ask for it must all have the same `order`.
    """
    if name is None:
        key = tf.size(value) * 4 + 2 * nccl + int(value.dtype == tf.float64)
    else:
        key = zlib.crc32(repr((group, name, value.dtype.name, str(value.shape))).encode()) >> 1
    return tf.raw_ops.CollectiveReduceV2(
        input=value,
        group_size=size,
        group_key=group,
        instance_key=key,
        ordering_token=[] if order is None else [order.handle],
        merge_op="Add",
        final_op="Id",
        communication_hint="nccl" if nccl else "ring",
    )
