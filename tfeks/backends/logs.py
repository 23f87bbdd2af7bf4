"""Reads the logs on a volume as they grow."""

import re
from collections.abc import Iterator

from ..text import line, plain
from .base import Volume
from .status import RunStatus

ALL, SETUP = "all", "setup"
_LONGEST_LINE = 2**20
_BREAK = re.compile(rb"\r?\n|\r(?=[^\r\n])")  # a progress bar redraws itself after \r; each drawing becomes a line


class LogReader:
    """Goes on where it stopped, in whole lines. Lines of several logs are labelled."""

    def __init__(self, volume: Volume, runs: list[RunStatus], task: str | None) -> None:
        self._volume, self._runs, self._task = volume, runs, task
        self._positions: dict[tuple[str, str], tuple[int, bytes]] = {}  # the offset, and the unfinished line

    def has_read(self, run: str) -> bool:
        return any(key[0] == run for key in self._positions)

    def read(self, *, last: bool = False) -> Iterator[str]:
        """What is new, many lines at a time. `last`: also a line that has no end."""
        for run in self._runs:
            for task in self._tasks(run):
                labelled = self._task == ALL or (task == SETUP and not self._task)
                label = " ".join([run.id] * (len(self._runs) > 1) + [task] * labelled)
                prefix = f"[{line(label)}] " if label else ""
                for lines in filter(None, self._lines(run.id, task, last)):
                    yield "".join(f"{prefix}{plain(each.decode(errors='replace'))}\n" for each in lines)

    def _tasks(self, run: RunStatus) -> list[str]:
        present = sorted(self._volume.tasks(run.id), key=lambda task: task != SETUP)
        # A worker's log can appear before the chief's, so the files alone do not tell who leads.
        commands = run.settings.get("commands")
        chief = "chief-0" in present or (isinstance(commands, dict) and "chief" in commands)
        wanted = [self._task] if self._task else [SETUP, "chief-0" if chief else "worker-0"]
        return [task for task in present if task in wanted or self._task == ALL]

    def _lines(self, run: str, task: str, last: bool) -> Iterator[list[bytes]]:
        offset, rest = self._positions.get((run, task), (0, b""))
        while part := self._volume.log(run, task, offset):
            *lines, rest = _BREAK.split(rest + part)
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            offset += len(part)
            self._positions[run, task] = offset, rest
            yield lines
        if last and rest:
            yield [rest]
