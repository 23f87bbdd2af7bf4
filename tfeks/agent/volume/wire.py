"""JSON values and blocks of bytes over one connection, with flow control."""

from __future__ import annotations

import json
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Union

Message = dict[str, Any]
Item = Union[Message, bytes]

BLOCK = 256 * 1024
# The most that is sent and not yet acknowledged. The Kubernetes client buffers whatever arrives, without limit.
WINDOW = 16 * BLOCK
# A write costs a WebSocket frame, so small items wait for others, but never long enough to look like a lost connection.
_BATCH_BYTES, _BATCH_SECONDS = BLOCK // 4, 0.5
_HEADER = struct.Struct(">cI")
_JSON, _BYTES, _ACK = b"j", b"b", b"a"
_END = {"end": True}
_encode, _decode = json.JSONEncoder(separators=(",", ":")).encode, json.JSONDecoder().raw_decode


class TransferError(Exception):
    """A request was not carried out. The message is for the user."""


class Disconnected(TransferError):
    def __str__(self) -> str:
        return f"lost the connection to the pod that reads the volume: {self.args[0]}. Try again."


class Wire:
    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
        """`read` returns fewer bytes than asked for only when the connection has closed."""
        self._read, self._write = read, write
        self._in_flight = self._to_acknowledge = 0

    def send(self, item: object) -> None:
        self._send([item])

    def send_all(self, items: Iterable[object]) -> None:
        self._send(chain(items, [_END]))

    def _send(self, items: Iterable[object]) -> None:
        batch: list[bytes] = []
        size, due = 0, time.monotonic() + _BATCH_SECONDS
        for item in items:
            kind, body = (_BYTES, item) if isinstance(item, bytes) else (_JSON, _encode(item).encode())
            batch += _HEADER.pack(kind, len(body)), body
            size += len(body)
            if size >= _BATCH_BYTES or time.monotonic() >= due:
                self._flush(batch, size)
                batch, size, due = [], 0, time.monotonic() + _BATCH_SECONDS
        if batch:
            self._flush(batch, size)

    def _flush(self, batch: list[bytes], size: int) -> None:
        self._write(b"".join(batch))
        self._in_flight += size
        while self._in_flight > WINDOW:
            self._read_frame()  # an acknowledgement, or the other side's error

    def receive_all(self) -> Iterator[Any]:
        """The items of one `send_all`."""
        while (items := self._read_frame()) != [_END]:
            yield from items

    def _read_frame(self) -> list[Any]:
        """The next item; none if the frame is an acknowledgement."""
        kind, size = _HEADER.unpack(self._exactly(_HEADER.size))
        if kind == _ACK:
            self._in_flight -= size
            return []
        if kind not in (_JSON, _BYTES) or size > 16 * WINDOW:
            raise Disconnected("the data is garbled")
        body = self._exactly(size)
        self._to_acknowledge += size
        if self._to_acknowledge >= BLOCK:
            self._write(_HEADER.pack(_ACK, self._to_acknowledge))
            self._to_acknowledge = 0
        item = body if kind == _BYTES else _decode(body.decode())[0]
        if isinstance(item, dict) and "error" in item:
            raise TransferError(item["error"])
        return [item]

    def _exactly(self, size: int) -> bytes:
        if len(data := self._read(size)) < size:
            raise Disconnected("the connection closed")
        return data
