"""`tfeks status`."""

from typing import Annotated

import typer

from . import report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json, say
from .connection import DataOption, LocalOption, open_client


def command(
    run: Annotated[str | None, typer.Argument(help="A run's id, or its beginning. Default: list all.")] = None,
    metric: Annotated[str | None, typer.Option(help="Rank all runs by this metric.")] = None,
    ascending: Annotated[
        bool | None,
        typer.Option("--ascending/--descending", help="Lowest or highest first. Default: lowest for a loss or error."),
    ] = None,
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Show the runs: state, owner, cost so far, latest metrics, why they wait or have stopped, and which is served."""
    with open_client(cwd, stack, local, data) as client:
        found, ranking, volume_error = client.status(run, metric=metric, ascending=ascending)
        serving = client.serving()
    if volume_error:
        say(f"warning: metrics and earlier runs are missing, because {volume_error}", "yellow")
    if as_json:
        ranked = ranking._asdict() if ranking else None
        runs, served = [vars(each) for each in found], serving._asdict() if serving else None
        print_json({"runs": runs, "ranking": ranked, "volume_error": volume_error, "serving": served})
    elif run is not None:
        report.show(report.details(found[0]))
    elif found:
        report.show(report.table(found, ranking))
    elif not volume_error:
        print(f"No runs yet. Start one with `{'tfeks run' if local else 'pulumi up'}`.")
    if serving and not as_json and (run is None or found[0].id in (serving.run, *serving.earlier_runs)):
        report.show(["", *report.serving(serving)])
