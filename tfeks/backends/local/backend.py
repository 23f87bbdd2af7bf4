"""The runs of `tfeks run`."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...agent.volume.folder import Folder
from ...agent.volume.wire import Message
from ...config import load
from ...config.inference import Machine
from ...config.loading import load_platform, stored_run
from ...config.overrides import Overrides
from ...errors import AlreadyExists, Failure
from .. import stored
from ..base import OnProgress, Progress, Submission
from ..status import DONE, ActiveRun, RunStatus
from .lock import claim, is_live, waiting


@dataclass
class LiveRun:
    process: int | None = None  # while it waits for its turn in a sweep
    told: Message | None = None  # of that sweep
    ended, tasks, ending = False, (), None

    def update(self, status: RunStatus) -> None:
        if self.told:
            status.join(self.told["trial"], self.told["sweep"])
        if status.state not in DONE:  # a recorded failure may be an earlier try's, but these are final
            status.state, status.reason, status.last_output = "waiting" if self.told else "running", None, None


class LocalBackend:
    start_command = "tfeks run"

    def __init__(self, data: Path, cwd: Path, stack: str | None, progress: OnProgress) -> None:
        self._data, self._cwd, self._stack, self._progress = data, cwd, stack, progress
        self._folder = Folder(data)

    def submit(self, overrides: Overrides) -> Submission:
        """There is no queue here, so this returns when the runs have ended."""
        from . import machine, training

        if overrides.command:
            overrides = overrides._replace(machine=Machine(len(machine.gpus()), own_python=False))
        config = load(self._cwd, self._stack, need_region=False, overrides=overrides)
        if config.run.inferred:
            self._progress(Progress(config.run.inferred))
        for warning in config.warnings:
            self._progress(Progress(str(warning), warning=True))
        host = training.host(config, self._data.absolute(), None, {}, self._progress)
        return Submission([run for run, _ in training.train(config, host, self._progress, lambda _: None)], {}, 0)

    def stop(self, ids: Sequence[str]) -> None:
        """As Ctrl-C would, so the later trials of a sweep do not start. A second signal would cut the saving short."""
        processes, active = set(), self.active_runs()
        for run in active.keys() & set(ids):
            processes.add(active[run].process or int((self._data / ".tfeks" / run / "local.lock").read_text()))
        for process in processes:
            os.kill(process, signal.SIGTERM)

    def retry(self, ids: Sequence[str], *, from_scratch: bool, changed_data: bool) -> None:
        """Returns when the runs have ended."""
        from . import training

        platform = load_platform(self._cwd, self._stack)
        for spec, runs in stored.rebuilt(self._folder, ids, partial(stored_run, platform=platform.run.platform)):
            config, host = training.as_before(platform, spec, runs[0].id, self._data.absolute(), self._progress)
            training.check_data(spec, host, [] if from_scratch or changed_data else runs)
            for run in runs:
                with claim(self._data, run.id):
                    (self._folder.start_over if from_scratch else self._folder.reprieve)(run.id)
                    if changed_data:
                        self._folder.accept_data(run.id)
            list(training.train(config, host, self._progress, lambda _: None, *runs))

    def user(self) -> None:
        return None

    def tensorboard(self, folders: str, port: int | None, *, everything: bool) -> AbstractContextManager[str]:
        from . import tensorboard

        return tensorboard.serve(self._data, folders, port, self._progress)

    def active_runs(self) -> dict[str, LiveRun]:
        """Those that wait are read first, or one could go unseen as its turn comes."""
        later = {run: LiveRun(process, told) for run, told, process in waiting(self._data)}
        return later | {lock.parent.name: LiveRun() for lock in self._data.glob(".tfeks/*/local.lock") if is_live(lock)}

    def own_runs(self, active: Mapping[str, ActiveRun]) -> list[str]:
        return sorted(active)

    @contextmanager
    def holding(self, ids: Sequence[str], outcome: str) -> Iterator[None]:
        with ExitStack() as held:
            for run in ids:
                try:
                    held.enter_context(claim(self._data, run))
                except AlreadyExists:
                    raise Failure(f"{run} is queued or running, so {outcome}. Stop it first.") from None
            yield

    def remove(self, run: str) -> None:
        self.volume().remove(run)

    def volume(self, *, fail_fast: bool = False) -> Folder:
        return self._folder

    def close(self) -> None:
        """A folder needs no connection."""
