"""`tfeks status`."""

import shutil
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from ..backends.overview import Status
from ..client import Client
from ..errors import UsageError
from . import charts, report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json, say
from .connection import DataOption, LocalOption, open_client

_ROWS_OF_CHARTS = 9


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
        screen = _Screen(client, run is not None, every, metric, watch)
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


class _Screen:
    def __init__(self, client: Client, named: bool, every: bool, metric: str | None, watching: bool) -> None:
        self._client, self._named, self._every, self._metric, self._watching = client, named, every, metric, watching

    def lines(self, status: Status, rows: int | None = None) -> Iterator[str]:
        """With `rows`, only as much of a sweep as fits."""
        runs, columns = status.runs, shutil.get_terminal_size((100, 24)).columns
        has_curves = (self._named or self._watching) and not status.volume_error
        if self._named and not self._every and not status.sweeps and runs:
            yield from report.details(runs[0])
            if has_curves:
                yield from charts.of_run(self._client.curves([runs[0].id])[runs[0].id], self._metric, columns)
            return
        yield from report.overview(
            status, together=bool(self._metric), most=rows and max(rows - 2 * _ROWS_OF_CHARTS, 5)
        )
        by_id, live = {run.id: run for run in runs}, [run for run in runs if run.state == "running"]
        if (
            has_curves
            and status.sweeps
            and (ranking := status.sweeps[0].ranking)
            and (self._named or not live or live[0].sweeps)
        ):
            trials = [by_id[run] for run in status.sweeps[0].trials]
            trials = sorted(trials, key=lambda run: rows is not None and run.state != "running")
            trials = trials[: charts.across(columns) if rows else charts.MOST]
            yield from charts.of_sweep(trials, self._client.curves([run.id for run in trials]), ranking.metric, columns)
        elif has_curves and live:
            yield from charts.of_run(self._client.curves([live[0].id])[live[0].id], self._metric, columns)

    def follow(self, statuses: Iterator[Status]) -> Status:
        """Returns the last one. Without a terminal, a line tells of each change."""
        if not sys.stdout.isatty():
            told = dict[str, str]()
            for status in statuses:
                news = {run.id: f"{run.state} {report.progress(run, time_left=False)}".strip() for run in status.runs}
                report.show(f"{run}: {text}" for run, text in news.items() if told and told.get(run) != text)
                told = news
            return status
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False, transient=True) as live:
            for status in statuses:
                text = "\n".join(self.lines(status, live.console.height))
                live.update(Text.from_ansi(text, no_wrap=True, overflow="ellipsis"), refresh=True)
        return status
