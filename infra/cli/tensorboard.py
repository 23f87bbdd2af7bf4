"""`tfeks tensorboard`."""

import errno
import os
import socket
import sys
import threading
import time
import webbrowser
from typing import Annotated

import typer

from ..workload import Manifest, tensorboard
from .common import HERE, CwdOption, Failure, StackOption, say
from .remote import waiting
from .remote.api import Api
from .remote.forward import relay
from .remote.target import connect

LOOPBACK = "127.0.0.1"  # TensorBoard has no login
_START_SECONDS = 900


def command(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"Local port. Default: {tensorboard.PORT}, or a free one.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="From a terminal, open a browser.")] = True,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Serve the stack's TensorBoard, which shows all runs, on a local port until Ctrl-C."""
    with connect(cwd, stack) as target, _listen(port) as listener:
        _await_pod(target.api)
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        print(url, flush=True)
        say("TensorBoard is at this address until you press Ctrl-C.")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            while True:
                threading.Thread(target=_serve, args=(target.api, listener.accept()[0]), daemon=True).start()
        except KeyboardInterrupt:
            return


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, tensorboard.PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        raise Failure(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None


def _pods(api: Api) -> list[Manifest]:
    pods = api.items("pods", labelSelector=",".join(map("=".join, tensorboard.selector().items())))
    return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp") and pod["status"]["phase"] != "Failed"]


def _ready(pods: list[Manifest]) -> str | None:
    return next((pod["metadata"]["name"] for pod in pods if any(c["ready"] for c in waiting.containers(pod))), None)


def _await_pod(api: Api) -> None:
    if api.get(f"deployments/{tensorboard.NAME}") is None:
        raise Failure("TensorBoard is not deployed. Set tensorboard.enabled to true, and run `pulumi up`.")
    deadline, told = time.monotonic() + _START_SECONDS, None
    while not _ready(pods := _pods(api)):
        cause = (
            waiting.pending(pods[0], api.items("events")) if pods else waiting.Cause("starting", "it has no pod yet.")
        )
        if cause.hopeless or time.monotonic() > deadline:
            raise Failure(f"TensorBoard cannot start: {cause.text}")
        if cause != told:
            say(f"Waiting for TensorBoard: {cause.text}")
            told = cause
        time.sleep(1)


def _serve(api: Api, connection: socket.socket) -> None:
    """Looks the pod up for each connection, so that the address outlasts a restart."""
    with connection:
        try:
            if pod := _ready(_pods(api)):
                relay(connection, api.socket(f"pods/{pod}/portforward", {"ports": tensorboard.PORT}))
            else:
                say("warning: TensorBoard is not ready. Reload in a moment.", "yellow")
        except Failure as error:
            say(f"warning: {error}", "yellow")
