"""`tfeks run`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..backends.base import Progress
from ..backends.local import environment, machine, training
from ..client import Client
from ..config import overrides
from ..config.inference import Machine
from ..errors import UsageError
from ..manifests import runs
from ..text import line
from . import report
from .common import (
    HERE,
    LOCAL_DATA,
    CwdOption,
    SetOption,
    StackOption,
    WordsArgument,
    load_config,
    say,
    split_command,
)
from .connection import tell

DataOption = Annotated[Path | None, typer.Option(help=f"The folder that stands for /data. Default: {LOCAL_DATA}.")]
PythonOption = Annotated[str | None, typer.Option(help="The interpreter that stands for the image's `python`.")]
DatasetOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=DIR", help="The folder that stands for a dataset. Default: datasets/NAME under --data."),
]


def command(
    words: WordsArgument = None,
    settings: SetOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    data: DataOption = None,
    python: PythonOption = None,
    dataset: DatasetOption = None,
) -> None:
    """Train on this machine, with the Job's own commands and files."""
    file, typed = split_command(words, "run -- python train.py")
    keys = overrides.read(cwd / file if file else None, settings or (), typed)
    keys = keys._replace(machine=Machine(len(machine.gpus()) if typed else 0, own_python=bool(python)))
    config = load_config(cwd, stack, keys, need_region=False)
    data = Path(os.path.abspath(cwd / data)) if data else config.root / LOCAL_DATA
    interpreter = environment.given(python, cwd) if python else None
    host = training.host(config, data, interpreter, dict(_dataset(cwd, each) for each in dataset or ()), _progress)
    failed = False
    try:
        for run, failure in training.train(config, host, _progress, _output):
            _report(run, data, failure)
            failed |= failure is not None
        if sweep := runs(config.run)[0].sweep:
            status = Client(local=True, data=data).status(sweep.id)
            report.show(["", *report.summary(status.sweeps[0], status.runs)])
    except KeyboardInterrupt:
        say("Stopped. The same command resumes from the last checkpoint.")
        raise typer.Exit(130) from None
    raise typer.Exit(int(failed))


def _dataset(cwd: Path, option: str) -> tuple[str, Path]:
    name, _, path = option.partition("=")
    if not path:
        raise UsageError(f"--dataset {option}: use NAME=DIR, with a NAME from storage.datasets.")
    return name, Path(os.path.abspath(cwd / os.path.expanduser(path)))


def _progress(event: Progress) -> None:
    tell(event, "cyan")


def _output(lines: bytes) -> None:
    sys.stderr.buffer.write(lines)
    sys.stderr.buffer.flush()


def _report(run: str, data: Path, failure: str | None) -> None:
    reason, _, output = (failure or "").partition("\n")
    if output:
        say(f"The last output:\n{output}")
    folder = data / "runs" / run
    status = Client(local=True, data=data).status(run).runs[0] if folder.exists() else None
    outcome = status.outcome() if status and status.state == "pruned" else f"{run} succeeded."
    print(outcome if failure is None else f"{run} failed: {reason}", flush=True)
    if status is None:
        return
    rows = {"metrics": line(json.dumps(status.metrics))} if status.metrics else {}
    rows |= {name: str(folder / name) for name in ("model", "outputs", "logs") if (folder / name).exists()}
    for name, value in rows.items():
        print(f"  {name + ':':9}{value}", flush=True)
    for warning in status.warnings:
        say(f"warning: {warning}", "yellow")
