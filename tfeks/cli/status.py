"""`tfeks status`."""

from typing import Annotated

import typer

from ..errors import UsageError
from . import report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json, say
from .connection import DataOption, LocalOption, open_client
from .screen import Screen


def command(
    run: Annotated[
        str | None, typer.Argument(help="A run's or a sweep's id, or its beginning. Default: list all.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every run that begins so.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="Leave out other people's runs.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Redraw until the runs end.")] = False,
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
    """Show the runs and sweeps: state, progress, cost, metrics, and why they wait. Name one to see its curves."""
    if watch and as_json:
        raise UsageError("--watch draws for people. For JSON at the end, use `tfeks wait --json`.")
    with open_client(cwd, stack, local, data) as client:
        screen = Screen(client, run is not None and not every, run is not None or watch, metric)
        if watch:
            status = screen.follow(client.watch(run, metric=metric, ascending=ascending, all=every, mine=mine))
        else:
            status = client.status(run, metric=metric, ascending=ascending, all=every, mine=mine)
        lines, serving = [] if as_json else list(screen.lines(status)), client.serving()
    if status.volume_error:
        say(f"warning: metrics and earlier runs are missing, because {status.volume_error}", "yellow")
    if as_json:
        sweeps = [each._asdict() | {"ranking": each.ranking and each.ranking._asdict()} for each in status.sweeps]
        found = {"runs": [vars(each) for each in status.runs], "ranking": status.ranking and status.ranking._asdict()}
        rest = {"sweeps": sweeps, "volume_error": status.volume_error, "serving": serving and serving._asdict()}
        return print_json(found | rest)
    report.show(lines)
    if not status.runs and not status.volume_error:
        print(f"No runs{' of yours' * mine} yet. Start one with `{'tfeks run' if local else 'pulumi up'}`.")
    if serving and (run is None or any(each.id in (serving.run, *serving.earlier_runs) for each in status.runs)):
        report.show(["", *report.serving(serving)])
