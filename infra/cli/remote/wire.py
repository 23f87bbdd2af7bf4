"""Messages and blocks of bytes over one stream."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

BLOCK = 256 * 1024
_HEADER = struct.Struct(">cI")
_MESSAGE, _BYTES = b"m", b"b"
_LARGEST = 16 * 2**20


class Refused(Exception):
    """One side cannot do what was asked. Trying again would not help."""


class Lost(Exception):
    """The other side has gone."""


class Wire:
    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
        """`read` returns fewer bytes than asked for only at the stream's end."""
        self._read, self._write = read, write

    def send(self, item: Message | bytes) -> None:
        kind, body = (_BYTES, item) if isinstance(item, bytes) else (_MESSAGE, json.dumps(item).encode())
        self._write(_HEADER.pack(kind, len(body)) + body)

    def receive(self) -> Message | bytes:
        kind, size = _HEADER.unpack(self._exactly(_HEADER.size))
        if kind not in (_MESSAGE, _BYTES) or size > _LARGEST:
            raise Lost("the stream is garbled")
        body = self._exactly(size)
        if kind == _BYTES:
            return body
        message: Message = json.loads(body)
        if "error" in message:
            raise Refused(message["error"])
        return message

    def message(self) -> Message:
        item = self.receive()
        if isinstance(item, bytes):
            raise Lost("the stream is garbled")
        return item

    def _exactly(self, size: int) -> bytes:
        data = self._read(size)
        if len(data) < size:
            raise Lost("the connection closed")
        return data
