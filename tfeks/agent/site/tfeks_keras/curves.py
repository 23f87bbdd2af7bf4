"""Each epoch's figures, in metrics.jsonl and for TensorBoard."""

from __future__ import annotations

import functools
import json
import math
from typing import Any

import numpy as np
import tensorflow as tf

from . import task

_METRICS = task.RUN_DIR / "metrics.jsonl"


def record(fit: int, epoch: int, step: int, logs: dict[str, Any]) -> None:
    arrays = {name: np.asarray(value) for name, value in logs.items()}
    figures = {name: float(each) for name, each in arrays.items() if each.ndim == 0 and each.dtype.kind in "fiu"}
    finite = {name: value if math.isfinite(value) else None for name, value in figures.items()}  # JSON has no NaN
    with _METRICS.open("a") as file:
        file.write(json.dumps({**finite, "epoch": epoch, "step": step, "fit": fit}) + "\n")
    # tf.summary.scalar needs the tensorboard package, which newer TensorFlow does not bring.
    summary = tf.compat.v1.Summary(value=[{"tag": name, "simple_value": value} for name, value in figures.items()])
    with tf.device("CPU:0"), _writer().as_default():
        tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step)
    _writer().flush()


def forget_after(fit: int, epoch: int) -> None:
    """Drops the lines of epochs that are about to be trained again, and a line that a kill cut short."""
    lines = _METRICS.read_bytes().splitlines(keepends=True) if _METRICS.exists() else []
    kept = [line for line in lines if line.endswith(b"\n") and not _is_after(line, fit, epoch)]
    if kept != lines:
        with task.replacing(_METRICS) as file:
            file.writelines(kept)


def _is_after(line: bytes, fit: int, epoch: int) -> bool:
    try:
        entry = json.loads(line)
        return bool((entry["fit"], entry["epoch"]) > (fit, epoch))
    except (ValueError, KeyError, TypeError):  # the script's own
        return False


@functools.cache
def _writer() -> Any:
    return tf.summary.create_file_writer(str(task.RUN_DIR / "tensorboard"))
