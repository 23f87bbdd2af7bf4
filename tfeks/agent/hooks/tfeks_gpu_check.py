"""Holds a script at the import of its framework until the GPU check has ended.

TensorFlow takes the memory that is free when it starts, so it would never get back what the check had at that moment.
"""

import fcntl
import os
from contextlib import suppress

import tfeks_imports


def _wait(path: str) -> None:
    with suppress(FileNotFoundError), open(path, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)


def install() -> None:
    path = os.environ["TFEKS_GPU_CHECK"]
    for framework in ("tensorflow", "torch", "jax"):
        tfeks_imports.after(framework, lambda _: _wait(path))
