"""This worker's place in the run, and how it speaks to the user and the launcher."""

from __future__ import annotations

import functools
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

INDEX, WORKERS = int(os.environ["TFEKS_INDEX"]), int(os.environ["TFEKS_WORKERS"])
IS_LEAD = INDEX == 0
EXACT = os.environ["TFEKS_KERAS"] != "inexact"
HAS_GPUS = os.environ.get("TFEKS_KERAS_GPUS", "0") != "0"
USES_NCCL = "TFEKS_KERAS_RING" not in os.environ
RUN_DIR = Path(os.environ["TFEKS_RUN_DIR"])
CHECKPOINTS = RUN_DIR / "checkpoints" / "keras"  # `resumeFrom` copies it to another run
STATE_DIR = RUN_DIR / ".keras"  # what concerns only this run
CHECKED = STATE_DIR / "checked"  # the launcher looks for it
WORK_DIR = Path(os.environ["TFEKS_WORK_DIR"])  # holds this worker's home and working folder
_OWNER = "TFEKS_KERAS_PROCESS"
_PULSE_SECONDS = 5
_pulsed = 0.0
_port_is_free = True


def addresses() -> list[str]:
    return list(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"])


def backend() -> str:
    """Keras's, or the one that it would have if it were imported now."""
    config = sys.modules.get("keras.src.backend.config")
    return str(config.backend()) if config else os.environ.get("KERAS_BACKEND") or "tensorflow"


def claim() -> bool:
    """The first process to import the framework is the worker. Those that it starts are only its helpers."""
    if "--multiprocessing-fork" not in getattr(sys, "orig_argv", sys.argv):
        os.environ.setdefault(_OWNER, str(os.getpid()))
    return is_worker()


def take_port() -> bool:
    """A worker has one, for the server of one framework."""
    global _port_is_free
    is_free, _port_is_free = _port_is_free, False
    return is_free


def is_worker() -> bool:
    return os.environ.get(_OWNER) == str(os.getpid())


def note(message: str) -> None:
    print(f"tfeks: {message}", file=sys.stderr, flush=True)


@functools.cache
def note_once(message: str) -> None:
    """For all workers."""
    if IS_LEAD:
        note(message)


def fail(message: str) -> NoReturn:
    """Ends the run without a retry. An exception could be caught by the script, which would then go on."""
    if path := os.environ.get("TFEKS_FATAL_FILE"):
        with replacing(Path(path)) as file:
            file.write(message.encode())
    note(message)
    leave(1)


def leave(status: int) -> NoReturn:
    """Exits without waiting for a thread that is blocked on another worker."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def pulse() -> None:
    """Shows the launcher's stall check that a long, silent epoch is getting on."""
    global _pulsed
    if IS_LEAD and time.monotonic() - _pulsed > _PULSE_SECONDS:
        _pulsed = time.monotonic()
        STATE_DIR.mkdir(parents=True, exist_ok=True)
        (STATE_DIR / "progress").touch()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A kill at any moment leaves either the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{INDEX}.partial")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
