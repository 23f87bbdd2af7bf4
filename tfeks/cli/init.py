"""`tfeks init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from .. import project
from .common import HERE, CwdOption, say


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or one to add the project to.")],
    example: Annotated[
        str, typer.Option(metavar="NAME", help=f"The script for src/: {', '.join(project.EXAMPLES)}.")
    ] = "digits",
    cwd: CwdOption = HERE,
) -> None:
    """Make a project: the Pulumi program, an example, a test and a pull-request workflow. Overwrites nothing."""
    target = cwd / directory
    added, warnings = project.create(target, example)
    for warning in warnings:
        say(f"warning: {warning}", "yellow")
    print(f"Added to {target}: {', '.join(added) or 'nothing'}\n")
    if target != HERE:
        print(f"  cd {shlex.quote(str(target))}")
    print("  tfeks run                            # train on this machine")
    print("  pulumi install && .venv/bin/pytest   # test the stack under mocks")
    print("  pulumi stack init dev && tfeks doctor && pulumi up")
    print("\nEvery tfeks project has the Pulumi name tfeks, so in one backend each needs stack names of its own.")
