"""The runs of `tfeks run`."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from ...agent.volume.folder import Folder
from ...config import load
from ...config.overrides import Overrides
from ...errors import AlreadyExists, Failure, UsageError
from ..base import OnProgress, Progress, Submission
from ..status import ActiveRun, RunStatus
from .lock import claim, is_live

LOCAL_DATA = Path(".tfeks/data")  # in the project; stands for /data


class LiveRun:
    ended, tasks, ending = False, (), None

    def update(self, status: RunStatus) -> None:
        if status.state != "succeeded":  # a recorded failure may be an earlier try's, but a success is final
            status.state, status.reason, status.last_output = "running", None, None


class LocalBackend:
    start_command = "tfeks run"

    def __init__(self, data: Path, cwd: Path, stack: str | None, progress: OnProgress) -> None:
        self.data, self._cwd, self._stack, self._progress = data, cwd, stack, progress

    def submit(self, overrides: Overrides) -> Submission:
        """There is no queue here, so this returns when the runs have ended."""
        from . import training

        config = load(self._cwd, self._stack, need_region=False, overrides=overrides)
        for warning in config.warnings:
            self._progress(Progress(str(warning), warning=True))
        host = training.host(config, self.data.absolute(), None, {}, self._progress)
        return Submission([run for run, _ in training.train(config, host, self._progress, lambda _: None)], {}, 0)

    def stop(self, run: str) -> None:
        """As Ctrl-C would, so the later trials of a sweep do not start."""
        os.kill(int((self.data / ".tfeks" / run / "local.lock").read_text()), signal.SIGTERM)

    def retry(self, run: str, *, from_scratch: bool) -> NoReturn:
        raise UsageError("a local run resumes when you repeat its `tfeks run`.")

    def shell(self, run: str | None, task: str | None, command: Sequence[str]) -> NoReturn:
        raise UsageError(f"a local run has no pod. Its files are in {self.data / 'runs'}.")

    def active_runs(self) -> dict[str, LiveRun]:
        return {lock.parent.name: LiveRun() for lock in self.data.glob(".tfeks/*/local.lock") if is_live(lock)}

    def own_runs(self, active: Mapping[str, ActiveRun]) -> list[str]:
        return sorted(active)

    def user(self) -> None:
        return None

    @contextmanager
    def holding(self, run: str) -> Iterator[None]:
        try:
            with claim(self.data, run):
                yield
        except AlreadyExists:
            raise Failure(f"{run} is queued or running, so nothing was deleted. Stop it first.") from None

    def volume(self, *, fail_fast: bool = False) -> Folder:
        return Folder(self.data)

    def tensorboard(self, port: int | None) -> NoReturn:
        raise UsageError(
            f"local runs have no TensorBoard of their own. Run `tensorboard --logdir {self.data / 'runs'}`."
        )

    def serve(self, port: int | None) -> NoReturn:
        raise UsageError("only a stack serves a model. Set serving.run, and run `pulumi up`.")

    def serving(self) -> None:
        return None

    def served_runs(self) -> set[str]:
        return set()

    def forget(self, run: str) -> None:
        pass

    def close(self) -> None:
        pass
