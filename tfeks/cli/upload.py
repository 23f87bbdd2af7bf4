"""`tfeks upload`."""

from pathlib import Path
from typing import Annotated

import typer

from ..agent import layout
from ..text import line
from .common import HERE, CwdOption, StackOption
from .connection import DataOption, LocalOption, open_client


def command(
    src: Annotated[Path, typer.Argument(help="A file or a folder.")],
    dest: Annotated[
        str | None, typer.Argument(help=f"Its path on the volume, below {layout.DATA}. Default: its own name.")
    ] = None,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Copy a file or a folder to the volume, where runs see it below /data. Only what has changed is sent."""
    with open_client(cwd, stack, local, data) as client:
        print(line(client.upload(src, dest)))
