"""`tfeks tensorboard`."""

import sys
import time
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from ..manifests import tensorboard
from .common import HERE, CwdOption, StackOption, say
from .connection import DataOption, LocalOption, open_client


def command(
    run: Annotated[
        str | None, typer.Argument(help="The beginning of runs' ids, or a sweep's id. Default: all runs.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"Local port. Default: {tensorboard.PORT}, or a free one.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="From a terminal, open a browser.")] = True,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Start TensorBoard, and serve it on a local port until Ctrl-C."""
    with (
        open_client(cwd, stack, local, data) as client,
        client.tensorboard(port, run=run) as url,
        suppress(KeyboardInterrupt),
    ):
        print(url, flush=True)
        say("TensorBoard is at this address until you press Ctrl-C.")
        if browser and sys.stdout.isatty():
            webbrowser.open(url)
        while True:
            time.sleep(1)
