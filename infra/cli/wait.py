"""`tfeks wait`."""

import math
import time
from contextlib import closing
from dataclasses import asdict
from typing import Annotated

import typer

from ..config import values
from .common import HERE, CwdOption, Failure, JsonOption, StackOption, UsageError, print_json, say
from .remote import report, runs
from .remote.states import Deployed, RunStatus, status_of
from .remote.target import Target, connect
from .remote.text import line
from .remote.volume import volume_of


def command(
    run: runs.RunArgument = None,
    timeout: Annotated[str | None, typer.Option(help="Give up after this long, such as 90s or 2h.")] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Wait until the runs end. The exit status is 0 if all succeeded, else 1."""
    deadline = time.monotonic() + _seconds(timeout)
    with connect(cwd, stack) as target:
        jobs = runs.deployed(target.api)
        with closing(volume_of(target)) as volume:  # closed now, so that no pod idles through a long run
            ids = runs.choose(run, jobs, volume)
        watch = runs.Watch(target.api, jobs, ids)
        while watch.unfinished and (left := deadline - time.monotonic()) > 0:
            watch.pause(min(left, runs.POLL_SECONDS))
        found = _outcomes(target, ids, watch.jobs, in_full=as_json)
    if as_json:
        print_json({"runs": [asdict(each) for each in found]})
    else:
        for each in found:
            if each.id not in watch.unfinished:
                report.show(iter([report.outcome(each), *report.warnings(each), *report.last_output(each)]))
    if watch.unfinished:
        raise Failure(f"{', '.join(watch.unfinished)} did not end within {timeout}, and will go on.")
    if any(each.state != "succeeded" for each in found):
        raise typer.Exit(1)


def _seconds(timeout: str | None) -> float:
    if timeout is None:
        return math.inf
    try:
        return int(timeout) if timeout.isdecimal() else values.duration(timeout)
    except ValueError as error:
        raise UsageError(line(f"--timeout: {timeout} {error}")) from None


def _outcomes(target: Target, ids: list[str], jobs: dict[str, Deployed], *, in_full: bool) -> list[RunStatus]:
    """Unless `in_full`, no pod is started just to confirm a success."""
    found = [status_of(run, None, jobs.get(run)) for run in ids]
    if in_full or any(each.state in ("failed", "unknown") for each in found):
        try:
            with closing(volume_of(target, patient=False)) as volume:
                return runs.statuses(ids, jobs, volume)
        except Failure as error:
            say(f"warning: {error}", "yellow")
    return found
