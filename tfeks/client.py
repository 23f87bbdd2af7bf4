"""Runs and their files, for Python callers. The commands are thin wrappers around `Client`."""

import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .agent import layout
from .agent.volume.copying import read_files, write_files
from .backends import files
from .backends.base import Backend, OnProgress, Progress
from .backends.local.backend import LOCAL_DATA, LocalBackend
from .backends.logs import ALL, SETUP, LogReader
from .backends.status import ActiveRun, Ranking, RunStatus, rank, status_of
from .config import stackfile
from .config.problems import nearest
from .errors import Failure, Unreachable, UsageError
from .text import count, line

RESULTS = "results"
POLL_SECONDS = 2
_OUTAGE_SECONDS = 300
_Active = Mapping[str, ActiveRun]


class Status(NamedTuple):
    runs: list[RunStatus]
    ranking: Ranking | None
    volume_error: str | None  # why metrics and earlier runs are missing


class WaitTimeout(Failure):
    def __init__(self, message: str, runs: list[RunStatus], unfinished: list[str]) -> None:
        super().__init__(message)
        self.runs, self.unfinished = runs, unfinished


class Client:
    """The runs of a stack, or with `local` those of `tfeks run`. It neither prints nor exits.

    `run` is an id or its beginning. Without one, an operation is about the active runs, else the newest.
    """

    def __init__(
        self,
        cwd: str | Path = ".",
        stack: str | None = None,
        local: bool = False,
        data: str | Path | None = None,
        *,
        progress: OnProgress = lambda _: None,
    ) -> None:
        if data and not local:
            raise UsageError("--data is a folder of local runs. Add --local.")
        self._cwd, self._progress = Path(cwd), progress
        self._backend: Backend
        if local:
            self._backend = LocalBackend(self._cwd / (data or stackfile.locate(self._cwd, stack).root / LOCAL_DATA))
        else:
            from .backends.kubernetes.backend import KubernetesBackend  # slow to import, and local runs do without it

            self._backend = KubernetesBackend(self._cwd, stack, progress)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._backend.close()

    def status(self, run: str | None = None, *, metric: str | None = None, ascending: bool | None = None) -> Status:
        """All runs, or that one. Ranked runs come first, then deployed ones, then the newest."""
        volume = self._backend.volume(fail_fast=True)
        try:
            stored, error = volume.run_ids(), None
        except Failure as failure:  # most often for the very reason that the run's own pods wait
            stored, error = [], failure
        active = self._backend.active_runs()
        ids = sorted({*active, *stored})
        if run is not None:
            if error and not any(each.startswith(run) for each in ids):
                raise error
            ids = [_resolve(run, ids)]
        runs = [status_of(each, None, active[each]) for each in ids] if error else self._statuses(ids, active)
        runs.sort(key=lambda each: (each.deployed, each.created or ""), reverse=True)
        ranking = rank(runs, metric, ascending) if run is None else None
        return Status(sorted(runs, key=lambda each: each.rank or math.inf), ranking, str(error) if error else None)

    def logs(self, run: str | None = None, *, task: str | None = None, follow: bool = False) -> Iterator[str]:
        """The output of all attempts, in pieces of whole lines. `task` is such as `ps-0`, or `all`."""
        ids, active = self._select(run)
        volume = self._backend.volume()
        for each in ids:
            _check_task(each, task, active[each].tasks if each in active else [])
        reader = LogReader(volume, self._statuses(ids, active), task)
        for active in self._watch(ids, active, math.inf if follow else 0):  # noqa: B007, B020
            yield from reader.read()
        yield from reader.read(last=True)
        for status in self._statuses(ids, active):
            if not reader.has_read(status.id):
                _check_task(status.id, task, [] if status.id in active else volume.tasks(status.id))
                notes = " ".join([f"{line(status.id)} has no output ({status.state}).", *status.explanation()])
                self._progress(Progress(notes))
            elif follow:
                self._progress(Progress(status.outcome()))

    def wait(self, run: str | None = None, *, timeout: float = math.inf, metrics: bool = True) -> list[RunStatus]:
        """How the runs ended; a failed run raises nothing. Without `metrics`, a success needs no transfer pod."""
        ids, active = self._select(run)
        self._backend.close()  # so that no pod idles through a long run
        (active,) = deque(self._watch(ids, active, timeout), maxlen=1)
        runs = [status_of(each, None, active.get(each)) for each in ids]
        if metrics or any(each.state in ("failed", "unknown") for each in runs):
            try:
                runs = self._statuses(ids, active, fail_fast=True)
            except Failure as error:
                self._progress(Progress(str(error), warning=True))
        if late := _unfinished(ids, active):
            raise WaitTimeout(f"{', '.join(late)} did not end within {timeout:.0f}s, and will go on.", runs, late)
        return runs

    def fetch(
        self, run: str | None = None, output: str | Path | None = None, *, only: Iterable[str] = ()
    ) -> list[Path]:
        """Copies each run's folder, or `only` these parts of it, into `output`. Returns the copies."""
        parts = [PurePosixPath(part) for part in ([only] if isinstance(only, str) else only or ["."])]
        for part in parts:
            if part.is_absolute() or ".." in part.parts:
                raise UsageError(line(f"--only: {part} is outside the run's folder. Give a path such as model."))
        (ids, active), volume, root = self._select(run), self._backend.volume(), self._cwd / (output or RESULTS)
        wanted = {str(each / part): f"runs/{each / part}" for each in ids for part in parts}
        present = {name: path for name, path in wanted.items() if volume.kind(path)}
        if missing := ", ".join(path for name, path in wanted.items() if name not in present):
            if not present:
                raise Failure(line(f"the volume has no {missing} yet. `tfeks status` shows how far the run is."))
            self._progress(Progress(line(f"the volume has no {missing} yet."), warning=True))
        ids = list(dict.fromkeys(name.partition("/")[0] for name in present))
        for each in _unfinished(ids, active):
            self._progress(Progress(f"{each} has not ended, so its files may be incomplete.", warning=True))
        if isinstance(self._backend, LocalBackend):
            _refuse_nesting(self._backend.data / "runs", root)
        if not root.is_dir():
            root.mkdir(parents=True)
            if output is None:  # keeps models out of git, and out of the next run's code under `source: .`
                (root / ".gitignore").write_text("*\n")
        with closing(volume.read(present)) as items:
            label = f"Fetch of {ids[0] if len(ids) == 1 else count(len(ids), 'run')}"
            files.copy(label, items, partial(write_files, root=root), self._progress)
        return [root / each for each in ids]

    def upload(self, src: str | Path, dest: str | None = None) -> PurePosixPath:
        """Copies a file or a folder to the volume. Returns the path at which runs see it."""
        source = Path(os.path.abspath(self._cwd / src))
        if not (source.is_file() or source.is_dir()):
            raise UsageError(line(f"{self._cwd / src} is not a file or a folder."))
        path = files.destination(source.name if dest is None else dest)
        if (source / files.RESERVED).exists():  # refused if it would land on the volume's own
            files.destination(str(path / files.RESERVED))
        if isinstance(self._backend, LocalBackend):
            _refuse_nesting(source, self._backend.data / path)
        volume = self._backend.volume()
        # As with cp, a file goes into a folder. A folder becomes `dest`, so that a second upload updates the first.
        if (volume.kind(str(path)) == "folder" or (dest or "").endswith("/")) and source.is_file() and dest is not None:
            path = files.destination(str(path / source.name))
        files.copy(f"Upload of {source.name}", read_files({str(path): source}), volume.write, self._progress)
        return layout.DATA / path

    def tensorboard(self, port: int | None = None) -> AbstractContextManager[str]:
        """Serves the stack's TensorBoard on a local port, and yields its address."""
        return self._backend.tensorboard(port)

    def _statuses(self, ids: Sequence[str], active: _Active, *, fail_fast: bool = False) -> list[RunStatus]:
        stored = self._backend.volume(fail_fast=fail_fast).runs(ids)
        return [status_of(run, each, active.get(run)) for run, each in zip(ids, stored, strict=True)]

    def _select(self, run: str | None) -> tuple[list[str], _Active]:
        active, volume = self._backend.active_runs(), self._backend.volume()
        if run is not None:
            return [run if run in active else _resolve(run, {*active, *volume.run_ids()})], active
        if active:
            return sorted(active), active
        if not (stored := self._statuses(volume.run_ids(), {})):
            raise Failure(f"there is no run yet. Start one with `{self._backend.start_command}`.")
        return [max(stored, key=lambda each: each.updated or each.created or "").id], active

    def _watch(self, ids: Sequence[str], active: _Active, timeout: float) -> Iterator[_Active]:
        """The active runs, now and after each poll, until `ids` have ended. A short outage is only a warning."""
        deadline, outage_since = time.monotonic() + timeout, None
        reported: dict[str, str] = {}
        yield active
        while _unfinished(ids, active) and (left := deadline - time.monotonic()) > 0:
            for status in (status_of(run, None, active[run]) for run in _unfinished(ids, active)):
                news = " ".join([status.state + ":" * bool(status.waiting), *(w["message"] for w in status.waiting)])
                if status.state in ("waiting", "running") and reported.get(status.id) != news:
                    reported[status.id] = news
                    self._progress(Progress(f"{status.id} is {news}"))
            time.sleep(min(left, POLL_SECONDS))
            try:
                active, outage_since = self._backend.active_runs(), None
            except Unreachable as error:
                if outage_since is None:
                    outage_since = time.monotonic()
                    self._progress(Progress(f"{error} Still trying.", warning=True))
                if time.monotonic() - outage_since > _OUTAGE_SECONDS:
                    raise
            else:
                yield active


def _unfinished(ids: Iterable[str], active: _Active) -> list[str]:
    return [run for run in ids if run in active and not active[run].ended]


def _resolve(given: str, known: Iterable[str]) -> str:
    ids = sorted(known)
    matches = [given] if given in ids else [run for run in ids if given and run.startswith(given)]
    if len(matches) > 1:
        shown = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
        raise UsageError(line(f"{len(matches)} runs begin with {given}: {shown}. Give more of the id."))
    if not matches:
        advice = f"Did you mean {match}?" if (match := nearest(given, ids)) else "`tfeks status` lists the runs."
        raise UsageError(line(f"there is no run {given}. {advice}"))
    return matches[0]


def _check_task(run: str, task: str | None, tasks: Sequence[str]) -> None:
    if tasks and task not in (None, ALL, SETUP, *tasks):
        raise UsageError(line(f"--task: {run} has no task {task}. Use one of: {', '.join([*tasks, ALL])}."))


def _refuse_nesting(source: Path, target: Path) -> None:
    if target.resolve().is_relative_to(source.resolve()):
        raise UsageError(line(f"cannot copy {source} into itself. Choose another destination."))
