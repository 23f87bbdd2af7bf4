"""`tfeks logs`."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import typer

from ..pod.spec import all_tasks
from .common import HERE, CwdOption, StackOption, UsageError, say
from .remote import report, runs
from .remote.states import RunStatus
from .remote.target import connect
from .remote.text import line, plain
from .remote.volume import Volume, volume_of

ALL = "all"
_LONGEST_LINE = 2**20
_BREAK = re.compile(rb"\r?\n|\r(?=[^\r\n])")


def command(
    run: runs.RunArgument = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    task: Annotated[
        str | None, typer.Option("--task", "-t", help="Such as worker-1 or ps-0, or `all`. Default: the lead.")
    ] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Print a run's output, from all its attempts, also after its pods have gone."""
    with connect(cwd, stack) as target, closing(volume_of(target)) as volume:
        jobs = runs.deployed(target.api)
        ids = runs.choose(run, jobs, volume)
        for each in ids:
            if task not in (None, ALL) and each in jobs and (launch := jobs[each].launch):
                _check_task(each, task, all_tasks(launch["workers"], launch["servers"]))
        reader = Reader(volume, runs.statuses(ids, jobs, volume), task)
        watch = runs.Watch(target.api, jobs, ids)
        while follow and watch.unfinished:
            if watch.reachable:
                _print(reader.lines(last=False))
            watch.pause()
        _print(reader.lines(last=True))
        for status in runs.statuses(ids, watch.jobs, volume):
            if task not in (None, ALL) and status.id not in jobs:
                _check_task(status.id, task, volume.tasks(status.id))
            if not reader.has_read(status.id):
                say(" ".join([f"{line(status.id)} has no output ({status.state}).", *report.notes(status)]))
            elif follow:
                say(report.outcome(status))


def _print(chunks: Iterator[str]) -> None:
    for chunk in chunks:
        sys.stdout.buffer.write(chunk.encode())
        sys.stdout.buffer.flush()


def _check_task(run: str, task: str | None, tasks: list[str]) -> None:
    if task not in tasks:
        raise UsageError(line(f"--task: {run} has no task {task}. Use one of: {', '.join([*tasks, ALL])}."))


class Reader:
    """Reads on where it stopped, in whole lines. Lines of several logs are labelled."""

    def __init__(self, volume: Volume, statuses: list[RunStatus], task: str | None) -> None:
        self._volume, self._statuses, self._task = volume, statuses, task
        self._offsets: dict[tuple[str, str], int] = {}
        self._unfinished: dict[tuple[str, str], bytes] = {}

    def has_read(self, run: str) -> bool:
        return any(key[0] == run for key in self._offsets)

    def lines(self, *, last: bool) -> Iterator[str]:
        """What is new. `last`: also a line that has no end."""
        for status in self._statuses:
            for task in self._tasks(status):
                label = [*([status.id] if len(self._statuses) > 1 else []), *([task] if self._task == ALL else [])]
                prefix = f"[{line(' '.join(label))}] " if label else ""
                for lines in self._read((status.id, task), last):
                    yield "".join(f"{prefix}{plain(each.decode(errors='replace'))}\n" for each in lines)

    def _tasks(self, status: RunStatus) -> list[str]:
        present = self._volume.tasks(status.id)
        # A worker's log can appear before the chief's, so the files alone do not tell who leads.
        commands = status.settings.get("commands")
        chief = "chief-0" in present or (isinstance(commands, dict) and "chief" in commands)
        wanted = self._task or ("chief-0" if chief else "worker-0")
        return [task for task in present if wanted in (task, ALL)]

    def _read(self, key: tuple[str, str], last: bool) -> Iterator[list[bytes]]:
        while part := self._volume.log(*key, self._offsets.get(key, 0)):
            self._offsets[key] = self._offsets.get(key, 0) + len(part)
            # A progress bar redraws itself after a carriage return; each drawing becomes a line.
            *lines, rest = _BREAK.split(self._unfinished.get(key, b"") + part)
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            self._unfinished[key] = rest
            yield lines
        if last and (rest := self._unfinished.pop(key, b"")):
            yield [rest]
