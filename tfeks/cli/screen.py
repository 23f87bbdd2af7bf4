"""Puts tables and curves together for `tfeks status`, and redraws them."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from ..backends.overview import Status
from ..backends.status import RunStatus
from ..backends.sweeps import SweepStatus
from ..client import Client
from ..text import line
from . import charts, report

_BELOW_TABLE = 18  # lines for a sweep's summary and a row of charts
_LIVE = {"waiting", "running"}


@dataclass(frozen=True)
class Screen:
    client: Client
    one_run: bool  # if the name stands for no sweep
    with_curves: bool
    metric: str | None

    def lines(self, status: Status, height: int | None = None) -> Iterator[str]:
        """With `height`, what is live, as far as it fits."""
        running = [run for run in status.runs if run.state == "running"]
        live = [each for each in status.sweeps if each.states.keys() & _LIVE]
        if self.one_run and not status.sweeps and status.runs:
            yield from report.details(status.runs[0])
            running = status.runs
        else:
            ended = {run for each in status.sweeps if height and each not in live for run in each.trials}
            kept = [run for run in status.runs if run.id not in ended or any(run.id in each.trials for each in live)]
            shown = status._replace(runs=kept, sweeps=live) if height else status
            yield from report.overview(shown, together=bool(self.metric), most=height and max(height - _BELOW_TABLE, 5))
        if self.with_curves and not status.volume_error:
            sweeps = live or ([] if running else status.sweeps)
            yield from self._of_sweep(sweeps[0], status.runs, height) if sweeps else self._of_run(running[:1])

    def _of_run(self, runs: list[RunStatus]) -> Iterator[str]:
        for curves in self.client.curves([run.id for run in runs]).values():
            yield from charts.of_run(curves, self.metric, _columns())

    def _of_sweep(self, sweep: SweepStatus, runs: list[RunStatus], height: int | None) -> Iterator[str]:
        by_id = {run.id: run for run in runs}
        trials = [by_id[run] for run in sweep.trials][: None if height else charts.MOST]
        if height:
            trials = sorted(trials, key=lambda run: run.state != "running")[: charts.across(_columns())]
        if sweep.ranking:
            curves = self.client.curves([run.id for run in trials])
            yield from charts.of_sweep(trials, curves, sweep.ranking.metric, _columns())

    def follow(self, statuses: Iterator[Status]) -> Status:
        """Returns the last one. Without a terminal, a line tells of each change."""
        if not sys.stdout.isatty():
            told = dict[str, str]()
            for status in statuses:
                news = {run.id: f"{run.state} {report.progress(run, time_left=False)}".strip() for run in status.runs}
                report.show(f"{line(run)}: {text}" for run, text in news.items() if told and told.get(run) != text)
                told = news
            return status
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False, transient=True) as live:
            for status in statuses:
                text = "\n".join(self.lines(status, live.console.height))
                live.update(Text.from_ansi(text, no_wrap=True, overflow="ellipsis"), refresh=True)
        return status


def _columns() -> int:
    return shutil.get_terminal_size((100, 24)).columns
