"""A stack's cluster as a backend."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from ...agent import layout
from ...config.loading import load_run
from ...config.overrides import Overrides
from ...errors import Failure, UsageError
from ...manifests import serving, tensorboard
from ...manifests.common import selector
from .. import sizes
from ..base import OnProgress, Progress, Serving, Submission
from ..status import ActiveRun
from . import discovery, jobs, keeping, server, stopping, transfer
from .control import Control
from .forwarding import Target, forward
from .ledger import UPLOADED, Expired, Ledger
from .tensorboard import serve as tensorboard_on_demand


class KubernetesBackend:
    """A `Backend`, and after `close` the methods for what only a cluster can do."""

    start_command = "pulumi up"

    def __init__(self, cwd: Path, stack: str | None, progress: OnProgress) -> None:
        self._cwd, self._stack, self._progress = cwd, stack, progress
        self._api, self._platform = api, platform = discovery.connect(cwd, stack, progress)
        self._volume = transfer.RemoteVolume(partial(transfer.connect, platform, api, progress))
        self._ledger = Ledger(api, platform)
        self._control = Control(api, platform, self._volume, self._ledger, progress)
        self._server = serving.NAME + platform.suffix

    def active_runs(self) -> Mapping[str, jobs.Job | Expired]:
        held = jobs.find(self._api)  # before the ledger, or a Job could go unseen between the two
        return {**{run: Expired(ending) for run, ending in self._ledger.endings().items()}, **held}

    def own_runs(self, active: Mapping[str, ActiveRun]) -> list[str]:
        return self._ledger.own_runs({run: each for run, each in active.items() if isinstance(each, jobs.Job)})

    def submit(self, overrides: Overrides) -> Submission:
        spec, warnings = load_run(self._cwd, self._stack, overrides, self._platform)
        if spec.inferred:
            self._progress(Progress(spec.inferred))
        for warning in warnings:
            self._progress(Progress(str(warning), warning=True))
        return self._control.submit(spec, sizes.recall(self._cwd, self._stack))

    def stop(self, ids: Sequence[str]) -> None:
        stopping.stop(self._api, self._volume, ids, self._progress)

    def retry(self, ids: Sequence[str], *, from_scratch: bool, changed_data: bool) -> None:
        self._control.retry(ids, from_scratch=from_scratch, changed_data=changed_data)

    def user(self) -> str:
        return self._api.user()

    def tensorboard(self, folders: str, port: int | None, *, everything: bool) -> AbstractContextManager[str]:
        name = tensorboard.NAME + self._platform.suffix
        if everything and self._api.get(f"deployments/{name}"):
            return self._forward("TensorBoard", name, tensorboard.PORT, "tensorboard.enabled", port)
        return tensorboard_on_demand(self._api, self._platform, folders, port, self._progress)

    def holding(self, ids: Sequence[str], outcome: str) -> AbstractContextManager[None]:
        return self._control.holding(ids, outcome)

    def remove(self, run: str) -> None:
        self._volume.remove(run)
        self._ledger.forget(run)

    def volume(self, *, fail_fast: bool = False) -> transfer.RemoteVolume:
        self._volume.fail_fast = fail_fast
        return self._volume

    def close(self) -> None:
        if self._volume.is_open:
            with suppress(Failure):  # the Jobs and the ledger keep it for the next command
                keeping.keep_endings(self._api, self._volume, self._ledger, jobs.find(self._api))
        self._volume.close()

    def shell(self, run: str | None, task: str | None, command: Sequence[str]) -> int:
        from . import shell

        job = jobs.find(self._api).get(run or "")
        if job and not job.ended:
            if task and task not in job.tasks:
                raise UsageError(f"--task: {run} has no task {task}. Use one of: {', '.join(job.tasks)}.")
            return shell.in_task(self._api, job, task or job.tasks[0], command)
        if task:
            raise UsageError("--task needs a live run. Without it, the shell opens beside the volume.")
        folder = f"runs/{run}" if run and self._volume.kind(f"runs/{run}") else ""
        self.close()
        with transfer.pod(self._platform, self._api, self._progress, False) as pod:
            return shell.beside_volume(self._api, pod, f"{layout.DATA}/{folder}", command)

    def note_upload(self) -> None:
        sizes.remember(self._cwd, self._stack, self._volume.catalog())
        with suppress(Failure):  # on an existing cluster the right to upload need not include this
            self._ledger.note({UPLOADED: ""})

    def has_had_uploads(self) -> bool:
        return UPLOADED in self._ledger.read()

    def serve(self, port: int | None) -> AbstractContextManager[str]:
        return self._forward("the model's server", self._server, serving.PORT, "serving.run", port)

    def _forward(self, title: str, name: str, remote: int, key: str, port: int | None) -> AbstractContextManager[str]:
        absent = f"it is not deployed. Set {key}, and run `pulumi up`."
        target = Target(title, f"deployments/{name}", selector(name), remote, absent)
        return forward(self._api, target, port, self._progress)

    def serving(self) -> Serving | None:
        return server.status(self._api, self._server)

    def served_runs(self) -> set[str]:
        return server.served_runs(self._api, self._server)
