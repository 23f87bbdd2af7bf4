"""Reads the logs on a volume as they grow."""

from collections.abc import Iterator, Sequence

from ..agent.volume.folder import LINE_BREAK
from ..text import line, plain, sentence
from .base import Volume
from .status import RunStatus, typed

ALL, SETUP = "all", "setup"
_LONGEST_LINE = 2**20
_OUTPUT_LINES = 20


class LogReader:
    """Goes on where it stopped, in whole lines. Lines of several logs are labelled."""

    def __init__(self, volume: Volume, runs: list[RunStatus], task: str | None, tail: int | None = None) -> None:
        """`tail`: begin this many lines before the present end of each log."""
        self._volume, self._runs, self._task = volume, runs, task
        self._positions: dict[tuple[str, str], tuple[int, bytes]] = {}  # the offset, and the unfinished line
        if tail is not None:
            for run in runs:
                for each in self._tasks(run):
                    self._positions[run.id, each] = volume.log_tail(run.id, each, tail), b""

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
            *lines, rest = LINE_BREAK.split(rest + part)
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            offset += len(part)
            self._positions[run, task] = offset, rest
            yield lines
        if last and rest:
            yield [rest]


class Restarts:
    """Tells of each failure or lost pod once. The task that failed is often not the one whose log is shown."""

    def __init__(self, volume: Volume, ids: Sequence[str], *, skip_earlier: bool = False) -> None:
        self._volume, self._ids = volume, ids
        self._told: set[tuple[str, ...]] = set()
        self._last_output: dict[str, str] = {}
        if skip_earlier:
            self.news()
            self._last_output.clear()

    def news(self) -> list[str]:
        found = []
        for run in self._ids:
            for entry in self._volume.history(run):
                key = (run, *(str(entry.get(field)) for field in ("number", "time", "event")))
                if key not in self._told and (event := typed(entry, "event", str)):
                    self._told.add(key)
                    self._last_output[run] = typed(entry, "output", str) or ""
                    found.append(f"{line(run)}: {sentence(event)}{_quoted(self._last_output[run])}")
        return found

    def outcome(self, run: RunStatus) -> str:
        untold = run.state == "failed" and run.last_output != self._last_output.get(run.id)
        return run.outcome() + (_quoted(run.last_output or "") if untold else "")


def _quoted(output: str) -> str:
    lines = plain(output.replace("\r\n", "\n").replace("\r", "\n")).splitlines()[-_OUTPUT_LINES:]
    return "\n  ".join([" The last output:", *lines]) if lines else ""
