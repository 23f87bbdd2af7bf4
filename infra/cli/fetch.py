"""`tfeks fetch`."""

from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from .common import HERE, CwdOption, Failure, StackOption, UsageError, say
from .remote import runs
from .remote.progress import copying
from .remote.target import connect
from .remote.text import count, line
from .remote.volume import volume_of

RESULTS = "results"


def command(
    run: runs.RunArgument = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"Gets a folder for each run. Default: {RESULTS}.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Just this part of the run's folder, such as model. May be repeated.")
    ] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Copy a run's folder from the volume: its model, checkpoints, metrics and logs."""
    parts = [PurePosixPath(part) for part in only or ["."]]
    for part in parts:
        if part.is_absolute() or ".." in part.parts:
            raise UsageError(line(f"--only: {part} is outside the run's folder. Give a path such as model."))
    with connect(cwd, stack) as target, closing(volume_of(target)) as volume:
        jobs = runs.deployed(target.api)
        ids = runs.choose(run, jobs, volume)
        wanted = [each / part for each in ids for part in parts]
        present = [path for path in wanted if volume.kind(f"runs/{path}")]
        missing = ", ".join(f"runs/{path}" for path in wanted if path not in present)
        if not present:
            raise Failure(line(f"the volume has no {missing} yet. `tfeks status` shows how far the run is."))
        if missing:
            say(line(f"warning: the volume has no {missing} yet."), "yellow")
        fetched = list(dict.fromkeys(path.parts[0] for path in present))
        for each in fetched:
            if each in jobs and not jobs[each].ended:
                say(f"warning: {each} has not ended, so its files may be incomplete.", "yellow")
        root = _root(cwd, output)
        with copying(f"Fetch of {fetched[0] if len(fetched) == 1 else count(len(fetched), 'run')}") as tally:
            volume.fetch({str(path): f"runs/{path}" for path in present}, root, tally)
    for each in fetched:
        print(root / line(each))


def _root(cwd: Path, output: Path | None) -> Path:
    root = cwd / (output or RESULTS)
    if not root.is_dir():
        root.mkdir(parents=True)
        if output is None:  # keeps models out of git, and out of the next run's code under `source: .`
            (root / ".gitignore").write_text("*\n")
    return root
