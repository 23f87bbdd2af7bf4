"""Talking to the other workers. Everything is built on one operation of TensorFlow's: a sum over a group."""

from __future__ import annotations

import json
import os
import pickle
import zlib
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from . import task

WORKER_GROUP, REPLICA_GROUP = 7001, 7002  # clear of the group keys that tf.distribute hands out
_SLOT = 1024  # bytes of a message that travel in the first round
_CHUNK = 1 << 22  # 64-bit words in one round


def serve_when_tensorflow_starts() -> None:
    """As late as possible, so that the script can still configure devices and threads. It waits for no one."""
    if task.WORKERS == 1:
        return
    start = context.Context.ensure_initialized

    def serve_and_start(self: Any) -> None:
        context.Context.ensure_initialized = start
        if task.is_worker():
            self.configure_collective_ops(
                collective_leader="/job:worker/replica:0/task:0", device_filters=(f"/job:worker/task:{task.INDEX}",)
            )
            server = tf.train.ServerDef(
                cluster=tf.train.ClusterSpec(json.loads(os.environ["TF_CONFIG"])["cluster"]).as_cluster_def(),
                job_name="worker",
                task_index=task.INDEX,
                protocol="grpc",
                default_session_config=self.config,
            )
            self.enable_collective_ops(server)
        start(self)

    context.Context.ensure_initialized = serve_and_start


def total(value: Any, group: int, size: int, name: object, timeout: float = 0, order: Any = None) -> Any:
    """The sum of `value` over a group. Members meet by `name`, so it does not matter who traced what, or when.

    In a graph, sums with the same variable as `order` run one after another, and others side by side. Such sums
    need no name, and one whose size varies can have none: TensorFlow ties a key to a size.
    """
    if name is None:
        key = tf.size(value) * 2 + int(value.dtype == tf.float64)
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
        timeout_seconds=timeout,
    )


class Channel:
    """Python values between workers. One thread uses a channel, and every worker makes the same calls on it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def gather(self, occasion: str, value: Any = None, timeout: float = 0) -> list[Any]:
        """Every worker's value. Workers that meet on different occasions fail the run, instead of waiting for ever."""
        if task.WORKERS == 1:
            return [value]
        message = pickle.dumps((occasion, value), pickle.HIGHEST_PROTOCOL)
        slots = bytearray(_SLOT * task.WORKERS)
        head = len(message).to_bytes(8, "little") + message[: _SLOT - 8]
        slots[_SLOT * task.INDEX : _SLOT * task.INDEX + len(head)] = head
        heads = self._merge(slots, timeout)
        messages = []
        for index in range(task.WORKERS):
            head = heads[_SLOT * index : _SLOT * (index + 1)]
            rest = int.from_bytes(head[:8], "little") - (_SLOT - 8)
            tail = self._send(memoryview(message)[_SLOT - 8 :] if index == task.INDEX else None, rest)
            messages.append(pickle.loads(head[8:] + tail))
        for index, (theirs, _) in enumerate(messages):
            if theirs != messages[0][0]:
                task.fail(
                    f"The workers took different paths through the script: worker 0 reached {messages[0][0]} and "
                    f"worker {index} reached {theirs}. Every worker must make the same calls of fit and evaluate."
                )
        return [value for _, value in messages]

    def from_lead(self, occasion: str, value: Any) -> Any:
        return self.gather(occasion, value if task.IS_LEAD else None)[0]

    def _send(self, data: memoryview | None, length: int) -> bytes:
        """From the one worker that has `data`. TensorFlow remembers each size, so sizes are powers of two."""
        parts = []
        for start in range(0, length, _CHUNK * 8):
            size = min(length - start, _CHUNK * 8)
            buffer = bytearray(max(1 << (size - 1).bit_length(), _SLOT))
            if data is not None:
                buffer[:size] = data[start : start + size]
            parts.append(self._merge(buffer)[:size])
        return b"".join(parts)

    def _merge(self, buffer: bytearray, timeout: float = 0) -> bytes:
        with tf.device("CPU:0"):
            words = tf.constant(np.frombuffer(buffer, np.int64))
            return bytes(total(words, WORKER_GROUP, task.WORKERS, self._name, timeout).numpy().data)


control = Channel("control")  # the main thread's
