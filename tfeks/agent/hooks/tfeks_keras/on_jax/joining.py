"""Making the workers one JAX program. That must happen before JAX first computes, and it waits for all of them."""

from __future__ import annotations

import atexit
import functools
import signal
from typing import Any, NoReturn

import jax

from .. import ending, task

_WAIT_SECONDS = 3600  # longer than the launcher lets a run stall


@functools.cache
def join() -> None:
    initialize, jax.distributed.initialize = jax.distributed.initialize, refuse
    if task.WORKERS == 1:
        return
    too_late = (
        "The script computes with JAX or TensorFlow before it chooses Keras's backend, so the workers cannot join. "
        "Set KERAS_BACKEND in its first lines, or in training.env."
    )
    if not task.take_port() or jax._src.xla_bridge.backends_are_initialized():
        task.fail(too_late)
    lead = task.addresses()[0]
    on_sigterm = signal.getsignal(signal.SIGTERM)
    initialize(
        lead,
        task.WORKERS,
        task.INDEX,
        cluster_detection_method="deactivate",
        initialization_timeout=_WAIT_SECONDS,
        coordinator_bind_address=lead if lead.startswith("127.") else None,
    )
    signal.signal(signal.SIGTERM, on_sigterm)  # JAX has put in a handler that only takes note
    atexit.register(ending.leave_if_failed)  # JAX would wait for the others to end too


def refuse(*_: Any, **__: Any) -> NoReturn:
    task.fail(
        "The script sets up its own distribution, but strategy: keras already uses every worker and GPU. Remove its "
        "calls of keras.distribution and jax.distributed, or use strategy: jax."
    )
