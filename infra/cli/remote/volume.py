"""The shared volume, as seen from the laptop."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from ..common import Failure
from . import transfer_pod, trees
from .target import Target
from .text import line
from .wire import Lost, Message, Refused, Wire

T = TypeVar("T")


class Stream(Protocol):
    def read(self, size: int) -> bytes: ...
    def write(self, data: bytes) -> None: ...
    def has_input(self) -> bool: ...


class Volume:
    """Opens its stream when first asked something, so a command that needs no pod starts none."""

    def __init__(self, opener: Callable[[], AbstractContextManager[Stream]]) -> None:
        self._opener, self._cleanup = opener, ExitStack()
        self._stream: Stream | None = None

    def close(self) -> None:
        self._stream = None
        self._cleanup.close()

    def run_ids(self) -> list[str]:
        return list(self._ask(Wire.message, operation="ids")["ids"])

    def runs(self, ids: Sequence[str]) -> list[Message]:
        return self._ask(lambda wire: [wire.message() for _ in ids], operation="runs", runs=ids)

    def tasks(self, run: str) -> list[str]:
        return list(self._ask(Wire.message, operation="tasks", run=run)["tasks"])

    def log(self, run: str, task: str, offset: int) -> bytes:
        """The next part; empty at the end."""
        part = self._ask(Wire.receive, operation="log", run=run, task=task, offset=offset)
        return part if isinstance(part, bytes) else b""

    def kind(self, path: str) -> str | None:
        """`file`, `folder` or None."""
        kind: str | None = self._ask(Wire.message, operation="kind", path=path)["kind"]
        return kind

    def upload(self, sources: Mapping[str, Path], tally: trees.Tally) -> None:
        def exchange(wire: Wire) -> None:
            stream = self._open()

            def write(data: bytes) -> None:
                if stream.has_input():  # the pod speaks early only to refuse, and this raises that
                    wire.message()
                stream.write(data)

            trees.send(Wire(stream.read, write), sources, tally)
            wire.message()

        self._ask(exchange, again=False, operation="upload")

    def fetch(self, sources: Mapping[str, str], root: Path, tally: trees.Tally) -> None:
        """`sources` maps names below `root` to paths on the volume."""
        self._ask(lambda wire: trees.receive(wire, root, tally), again=False, operation="fetch", sources=sources)

    def _open(self) -> Stream:
        if self._stream is None:
            self._stream = self._cleanup.enter_context(self._opener())
        return self._stream

    def _ask(self, exchange: Callable[[Wire], T], *, again: bool = True, **request: object) -> T:
        try:
            stream = self._open()
            wire = Wire(stream.read, stream.write)
            wire.send(request)
            return exchange(wire)
        except Refused as error:
            self.close()
            raise Failure(line(error)) from None
        except Lost as error:
            self.close()
            if again:  # the pod leaves while a pager holds our output, or while the laptop sleeps
                return self._ask(exchange, again=False, **request)
            raise Failure(f"lost the connection to the pod that reads the volume: {error}. Try again.") from None


def volume_of(target: Target, *, patient: bool = True) -> Volume:
    return Volume(partial(transfer_pod.open_stream, target, patient=patient))
