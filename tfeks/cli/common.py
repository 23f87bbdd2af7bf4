"""What all subcommands share: their options and their two output streams."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..backends.base import LOCAL_DATA as LOCAL_DATA
from ..config import Config, load, overrides
from ..errors import UsageError

StackOption = Annotated[
    str | None, typer.Option("--stack", "-s", help="The stack. Default: the selected one, else dev.")
]
CwdOption = Annotated[Path, typer.Option("--cwd", "-C", help="Run as if started in this folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FileArgument = Annotated[Path | None, typer.Argument(help="A run file, whose keys override tfeks:training.")]
WordsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE] [-- COMMAND...]",
        help="A run file, whose keys override tfeks:training. A command runs on this folder, and needs no project.",
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a training key. May be repeated.")
]
HERE = Path(".")


def say(message: str, color: str | None = None) -> None:
    """Progress, warnings and errors. Results go to standard output."""
    typer.secho(message, err=True, fg=None if os.environ.get("NO_COLOR") else color)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def split_command(words: list[str] | None, example: str) -> tuple[str | None, list[str]]:
    """The one argument before `--`, and the command after it."""
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []  # the parser drops the `--`
    before = (words or [])[: len(words or []) - len(command)]
    if before[1:] or (before and before[0].endswith((".py", ".sh"))):
        raise UsageError(f"put `--` before the command, as in `tfeks {example}`.")
    return before[0] if before else None, command


def run_keys(cwd: Path, file: Path | None, settings: list[str] | None) -> overrides.Overrides | None:
    """None stands for the run that Pulumi declares, if any."""
    return overrides.read(file and cwd / file, settings or ()) if file or settings else None


def load_config(
    cwd: Path, stack: str | None, keys: overrides.Overrides | None = None, *, need_region: bool = True
) -> Config:
    config = load(cwd, stack, need_region=need_region, overrides=keys)
    if config.run.inferred:
        say(config.run.inferred, "cyan")
    for warning in config.warnings:
        say(f"warning: {warning}", "yellow")
    return config
