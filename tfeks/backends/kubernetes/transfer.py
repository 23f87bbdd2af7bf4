"""The cluster's volume, through a transfer pod that runs `agent.volume.server`."""

import json
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from kubernetes import client
from kubernetes.stream import stream

from ...agent import contents, layout
from ...agent.volume.wire import Disconnected, Item, Message, TransferError, Wire
from ...config import PlatformInfo
from ...errors import Failure
from ...manifests import transfer
from ...text import line
from ..base import OnProgress
from . import unqueued
from .api import Api
from .pending import await_pod

_IDLE_SECONDS = 120
# The code arrives on standard input, so that it need not fit in a URL or be kept in the cluster.
BOOTSTRAP = """\
import json, pathlib, sys, tempfile
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "tfeks_transfer/volume").mkdir(parents=True)
    for name, source in json.loads(sys.stdin.buffer.readline()).items():
        pathlib.Path(folder, "tfeks_transfer", name).write_text(source)
    sys.path.insert(0, folder)
    from tfeks_transfer.volume.server import main
    main(*sys.argv[1:])
"""


def server_source() -> bytes:
    source = {path.removeprefix("tfeks/agent/"): text for path, text in contents.source("transfer").items()}
    return json.dumps(source).encode() + b"\n"


class RemoteVolume:
    """Connects at its first use, so a command that needs no pod starts none."""

    def __init__(self, connect: Callable[[bool], AbstractContextManager[Wire]]) -> None:
        self._connect, self._cleanup, self.fail_fast = connect, ExitStack(), False
        self._wire: Wire | None = None

    @property
    def is_open(self) -> bool:
        return self._wire is not None

    def close(self) -> None:
        self._wire = None
        self._cleanup.close()

    def read(self, parts: Mapping[str, Sequence[str]]) -> Generator[Item, None, None]:
        with self._request("read", parts) as wire:
            yield from wire.receive_all()

    def write(self, items: Iterator[Item]) -> None:
        with self._request("write") as wire:
            wire.send_all(items)
            list(wire.receive_all())

    def upload(self, items: Iterator[Item]) -> list[None]:
        self.kind(".")  # the pod may have left while the files were compared
        with self._request("upload") as wire:
            wire.send_all(items)
            return list(wire.receive_all())

    def uploaded_files(self, roots: Sequence[str]) -> list[list[Any]]:
        return self._query("uploaded_files", roots)

    def measure(self, paths: Sequence[str]) -> list[Message]:
        return self._query("measure", paths)

    def remove_path(self, path: str, live: Sequence[str]) -> list[None]:
        return self._once("remove_path", path, live)

    def runs(self, ids: Sequence[str]) -> list[Message]:
        return self._query("runs", ids)

    def entries(self, path: str) -> list[Message]:
        return self._query("entries", path)

    def curves(self, ids: Sequence[str]) -> list[Message]:
        return self._query("curves", ids)

    def note_ends(self, endings: Mapping[str, Message]) -> list[None]:
        return self._query("note_ends", endings)

    def share_source(self, ids: Sequence[str]) -> list[str]:
        return self._query("share_source", ids)

    def sweep_up(self) -> list[None]:
        return self._query("sweep_up")

    def remove(self, run: str) -> None:
        self._once("remove", run)

    def start_over(self, run: str) -> None:
        self._once("start_over", run)

    def _once(self, method: str, *arguments: object) -> list[None]:
        """Never tried again in a new pod, as the run may be live by then."""
        with self._request(method, *arguments) as wire:
            return list(wire.receive_all())

    def __getattr__(self, method: str) -> Any:
        """The other methods of `Volume` have one result."""
        return lambda *arguments: self._query(method, *arguments)[0]

    def _query(self, method: str, *arguments: object) -> list[Any]:
        if self._wire:  # an idle pod leaves, as when a pager holds the output or the machine sleeps
            with suppress(Failure), self._request(method, *arguments) as wire:
                return list(wire.receive_all())
        with self._request(method, *arguments) as wire:
            return list(wire.receive_all())

    @contextmanager
    def _request(self, method: str, *arguments: object) -> Iterator[Wire]:
        try:
            self._wire = self._wire or self._cleanup.enter_context(self._connect(self.fail_fast))
            self._wire.send({"method": method, "arguments": arguments})
            yield self._wire
        except BaseException as error:
            self.close()  # the rest of this answer would be taken for the next one
            if isinstance(error, TransferError):
                raise Failure(line(error)) from None
            raise


def _wire_to(process: Any) -> Wire:
    received = bytearray()

    def read(size: int) -> bytes:
        deadline = time.monotonic() + _IDLE_SECONDS
        while len(received) < size and process.is_open() and time.monotonic() < deadline:
            guarded(process.update, 1)
            received.extend(process.read_all())  # unlike read_stdout, this empties the library's buffers
        data = bytes(received[:size])
        del received[:size]
        return data

    def guarded(call: Callable[[Any], object], argument: object) -> None:
        try:
            call(argument)
        except Exception as error:  # the library lets through whatever its WebSocket client raises
            raise Disconnected(str(error).rstrip(".")) from None

    process.sock.settimeout(_IDLE_SECONDS)
    guarded(process.write_stdin, server_source())
    return Wire(read, partial(guarded, process.write_stdin))


@contextmanager
def pod(
    platform: PlatformInfo, api: Api, progress: OnProgress, fail_fast: bool, datasets: bool = False
) -> Iterator[str]:
    """Yields the name of a ready transfer pod, and removes the pod afterwards.

    The pod leaves by itself after `transfer.CONNECT_SECONDS`, unless a process in it holds `transfer.LOCK`.
    """
    name = f"tfeks-transfer-{uuid.uuid4().hex[:8]}"
    try:
        unqueued.start(api, platform, transfer.job(platform, name, datasets=datasets))
        _ = client.CoreV1Api  # slow to import, so it is imported while the pod starts
        labels, absent = {"batch.kubernetes.io/job-name": name}, "it ended at once. Check that the image has python3."
        ready = await_pod(api, "the pod that reads the volume", f"jobs/{name}", labels, absent, progress, fail_fast)
        api.patch(f"jobs/{name}", transfer.STARTED)
        yield ready
    finally:
        with suppress(Failure):  # if the cluster is out of reach, the Job ends and is removed by itself
            api.delete(f"jobs/{name}")


@contextmanager
def connect(
    platform: PlatformInfo, api: Api, progress: OnProgress, fail_fast: bool, *, datasets: bool = False
) -> Iterator[Wire]:
    """Starts the server in a new transfer pod."""
    command = ["python3", "-I", "-B", "-X", "utf8", "-c", BOOTSTRAP, layout.DATA, transfer.LOCK, str(_IDLE_SECONDS)]
    options = {"command": command, "container": transfer.NAME, "stdin": True, "stdout": True, "binary": True}
    with (
        pod(platform, api, progress, fail_fast, datasets) as name,
        closing(api.connect(stream, "exec", name, _preload_content=False, **options)) as process,
    ):
        yield _wire_to(process)
