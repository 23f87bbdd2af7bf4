"""TensorBoard's file of events, written by hand since a script on JAX may have neither it nor TensorFlow.

The file is a row of TFRecords, each an `Event` of tensorflow/core/util/event.proto.
"""

from __future__ import annotations

import functools
import os
import struct
import time
from pathlib import Path

import numpy as np

from . import task


def append(step: int, figures: dict[str, float]) -> None:
    with np.errstate(over="ignore"):
        numbers = {name: np.array(value).astype("<f4").tobytes() for name, value in figures.items()}
    values = (_field(1, _field(1, name.encode()) + b"\x15" + number) for name, number in numbers.items())
    _write(_path(), b"\x10" + _varint(step) + _field(5, b"".join(values)))


@functools.cache
def _path() -> Path:
    path = task.RUN_DIR / "tensorboard" / f"events.out.tfevents.{time.time():.0f}.{os.urandom(4).hex()}"
    _write(path, _field(3, b"brain.Event:2"))
    return path


def _write(path: Path, fields: bytes) -> None:
    event = struct.pack("<Bd", 0x09, time.time()) + fields
    length = struct.pack("<Q", len(event))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(length + _checksum(length) + event + _checksum(event))


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
