"""Starts the short-lived pod, runs `server` in it, and removes it."""

import json
import select
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import resources

import websocket

from ...pod import layout
from ...workload import Manifest, transfer
from ..common import Failure, say
from . import waiting
from .target import Target
from .text import line
from .wire import Lost

IDLE_SECONDS = 120
_MODULES = ("wire.py", "trees.py", "records.py", "server.py")
_GRACE_SECONDS = 3  # a scheduler's first verdict, or a first failed mount, is often overturned at once
_STDIN, _STDOUT, _STDERR = range(3)
# The code arrives on standard input, so that it need not fit in a URL or be kept in the cluster.
BOOTSTRAP = """\
import json, pathlib, sys, tempfile
with tempfile.TemporaryDirectory() as folder:
    package = pathlib.Path(folder, "tfeks_transfer")
    package.mkdir()
    for name, source in json.loads(sys.stdin.buffer.readline()).items():
        (package / name).write_text(source)
    sys.path.insert(0, folder)
    from tfeks_transfer.server import main
    main(*sys.argv[1:])
"""


def server_source() -> bytes:
    folder = resources.files(str(__package__))
    return json.dumps({name: (folder / name).read_text(encoding="utf-8") for name in _MODULES}).encode() + b"\n"


class Stream:
    """The standard input and output of a process in a pod."""

    def __init__(self, socket: websocket.WebSocket) -> None:
        socket.settimeout(IDLE_SECONDS)
        self._socket, self._received, self._complaint = socket, bytearray(), b""

    def write(self, data: bytes) -> None:
        try:
            self._socket.send_binary(bytes([_STDIN]) + data)
        except (websocket.WebSocketException, OSError) as error:
            raise self._lost(error) from None

    def read(self, size: int) -> bytes:
        while len(self._received) < size:
            self._take_frame()
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def has_input(self) -> bool:
        while not self._received and select.select([self._socket], [], [], 0)[0]:
            self._take_frame()
        return bool(self._received)

    def _take_frame(self) -> None:
        # The library's own client buffers without bound when the pod is faster than the disk.
        try:
            opcode, data = self._socket.recv_data(control_frame=True)
        except (websocket.WebSocketException, OSError) as error:
            raise self._lost(error) from None
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise self._lost("the pod closed the connection")
        if opcode == websocket.ABNF.OPCODE_BINARY and data:
            if data[0] == _STDOUT:
                self._received += data[1:]
            elif data[0] == _STDERR:
                self._complaint = (self._complaint + data[1:])[-1000:]

    def _lost(self, reason: object) -> Lost:
        return Lost(line(self._complaint.decode(errors="replace").strip().rpartition("\n")[2] or reason).rstrip("."))

    def close(self) -> None:
        self._socket.shutdown()


@contextmanager
def open_stream(target: Target, *, patient: bool) -> Iterator[Stream]:
    """Unless `patient`, gives up as soon as something stands in the pod's way."""
    api, name = target.api, f"tfeks-transfer-{uuid.uuid4().hex[:8]}"
    try:
        api.create("jobs", transfer.job(target.config, name, api.namespace, target.claim))
        pod = _started(target, name, patient)
        command = ["python3", "-I", "-B", "-X", "utf8", "-c", BOOTSTRAP, layout.DATA, transfer.LOCK, str(IDLE_SECONDS)]
        query = {"command": command, "container": transfer.NAME, "stdin": "true", "stdout": "true", "stderr": "true"}
        with closing(Stream(api.socket(f"pods/{pod}/exec", query))) as stream:
            stream.write(server_source())
            api.patch(f"jobs/{name}", transfer.STARTED)
            yield stream
    finally:
        with suppress(Failure):  # out of our reach, the Job ends and is removed by itself
            api.delete(f"jobs/{name}")


def _started(target: Target, name: str, patient: bool) -> str:
    api, began, told = target.api, time.monotonic(), None
    while True:
        pods = api.items("pods", labelSelector=f"batch.kubernetes.io/job-name={name}")
        if pods and pods[0]["status"]["phase"] == "Running":
            return str(pods[0]["metadata"]["name"])
        waited = time.monotonic() - began
        if waited > _GRACE_SECONDS:
            cause = _cause(target, name, pods)
            give_up = cause.hopeless if patient else not cause.passing
            if give_up or waited > (transfer.START_SECONDS - 10 if patient else 30):
                raise Failure(f"the pod that reads the volume cannot start: {cause.text}")
            if cause != told and (not cause.passing or waited > 10):
                say(f"Waiting for the pod that reads the volume: {cause.text}")
                told = cause
        time.sleep(0.2 if waited < _GRACE_SECONDS else 1)


def _cause(target: Target, name: str, pods: list[Manifest]) -> waiting.Cause:
    job = target.api.get(f"jobs/{name}")
    if job is None or (pods and pods[0]["status"]["phase"] != "Pending"):
        return waiting.Cause("container", "it ended at once. Check that the image has python3.")
    subject = pods[0] if pods else job
    events = target.api.items("events", fieldSelector=f"involvedObject.uid={subject['metadata']['uid']}")
    return waiting.pending(subject, events) if pods else waiting.no_pod(job, events)
