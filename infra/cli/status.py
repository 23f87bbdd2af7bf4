"""`tfeks status`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..config import stackfile
from .common import HERE, LOCAL_DATA, CwdOption, Failure, JsonOption, StackOption, UsageError, print_json, say
from .remote import records, report, runs
from .remote.ranking import rank
from .remote.states import RunStatus, status_of
from .remote.target import connect
from .remote.volume import volume_of


def command(
    run: Annotated[str | None, typer.Argument(help="A run's id, or its beginning. Default: list all.")] = None,
    metric: Annotated[str | None, typer.Option(help="Rank all runs by this metric.")] = None,
    ascending: Annotated[
        bool | None,
        typer.Option("--ascending/--descending", help="Lowest or highest first. Default: lowest for a loss or error."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="The runs of `tfeks run`.")] = False,
    data: Annotated[Path | None, typer.Option(help=f"With --local: their folder. Default: {LOCAL_DATA}.")] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Show the runs: their state, their latest metrics, and why their pods wait."""
    if data and not local:
        raise UsageError("--data is a folder of local runs. Add --local.")
    if local:
        found, volume_error = _local(run, cwd / data if data else stackfile.locate(cwd, stack).root / LOCAL_DATA), None
    else:
        found, volume_error = _in_cluster(run, cwd, stack)
    found.sort(key=lambda each: (each.deployed, each.created or ""), reverse=True)
    ranking = rank(found, metric, ascending) if run is None else None
    found.sort(key=lambda each: (each.rank is None, each.rank))
    if volume_error:
        say(f"warning: metrics and earlier runs are missing, because {volume_error}", "yellow")
    if as_json:
        ranked = ranking._asdict() if ranking else None
        print_json({"runs": [asdict(each) for each in found], "ranking": ranked, "volume_error": volume_error})
    elif run is not None:
        report.show(report.details(found[0]))
    elif found:
        report.show(report.table(found, ranking))
    elif not volume_error:
        print(f"No runs yet. Start one with `{'tfeks run' if local else 'pulumi up'}`.")


def _local(run: str | None, data: Path) -> list[RunStatus]:
    ids = records.run_ids(data)
    stored = [records.read_run(data, each) for each in (ids if run is None else [runs.resolve(run, ids)])]
    found = [status_of(each["id"], each, None) for each in stored]
    for status, each in zip(found, stored, strict=True):
        if each["record"].get("status") == "running":  # here no Job can say otherwise
            status.state, status.reason = "running", None
    return found


def _in_cluster(run: str | None, cwd: Path, stack: str | None) -> tuple[list[RunStatus], str | None]:
    """The runs, and what kept the volume from being read."""
    with connect(cwd, stack) as target, closing(volume_of(target, patient=False)) as volume:
        try:
            stored, error = volume.run_ids(), None
        except Failure as failure:  # most often for the very reason that the run's own pods wait
            stored, error = [], failure
        jobs = runs.deployed(target.api)
        ids = sorted({*jobs, *stored})
        if run is not None:
            if error and not any(each.startswith(run) for each in ids):
                raise error
            ids = [runs.resolve(run, ids)]
        if error:
            return [status_of(each, None, jobs[each]) for each in ids], str(error)
        return runs.statuses(ids, jobs, volume), None
