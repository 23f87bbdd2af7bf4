"""`tfeks serve`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from ..manifests import serving
from .common import HERE, CwdOption, StackOption, say
from .connection import open_client


def command(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"Local port. Default: {serving.PORT}, or a free one.")
    ] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Forward a local port to the model that `tfeks:serving` serves, until Ctrl-C."""
    with open_client(cwd, stack) as client, client.serve(port) as url, suppress(KeyboardInterrupt):
        print(url, flush=True)
        say(f"The server is at this address until you press Ctrl-C. TensorFlow Serving's model is at {serving.PATH}.")
        while True:
            time.sleep(1)
