"""`tfeks ls`."""

from typing import Annotated

import typer
from rich.filesize import decimal

from ..agent import layout
from ..text import line
from . import report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json
from .connection import DataOption, LocalOption, open_client


def command(
    path: Annotated[str, typer.Argument(help=f"A path below {layout.DATA}, such as runs.")] = layout.DATA,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """List a folder of the volume."""
    with open_client(cwd, stack, local, data) as client:
        entries = client.ls(path)
    if as_json:
        print_json({"entries": [each._asdict() for each in entries]})
    elif entries:
        sizes = ["-" if each.size is None else decimal(each.size) for each in entries]
        ages = [report.age(each.modified) for each in entries]
        names = [line(each.name) + {"folder": "/", "link": "@"}.get(each.kind, "") for each in entries]
        report.show(report.aligned([["SIZE", *sizes], ["AGE", *ages], ["NAME", *names]]))
