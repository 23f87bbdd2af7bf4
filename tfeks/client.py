"""Runs and their files, for Python callers. The commands are thin wrappers around `Client`."""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from .agent import layout
from .backends import changing, fetching, files, selection, uploading
from .backends.base import LOCAL_DATA, Backend, OnProgress, Progress, Serving, Submission
from .backends.comparison import Comparison, compare
from .backends.following import Active, unfinished, watch
from .backends.local.backend import LocalBackend
from .backends.logs import ALL, SETUP, LogReader, Restarts
from .backends.overview import Overview, Status
from .backends.status import CUT_SHORT, RunStatus, status_of
from .config import overrides, stackfile
from .errors import Failure, UsageError
from .manifests import tensorboard
from .text import line

if TYPE_CHECKING:
    from .backends.kubernetes.backend import KubernetesBackend

RESULTS = "results"
_STOP_SECONDS = 120


class WaitTimeout(Failure):
    def __init__(self, message: str, runs: list[RunStatus], unfinished: list[str]) -> None:
        super().__init__(message)
        self.runs, self.unfinished = runs, unfinished


class Client:
    """The runs of a stack, or with `local` those of `tfeks run`. Only `shell` prints, and nothing exits.

    `run` is an id or its beginning. Without one, an operation is about the caller's latest run or sweep. With
    `all` it is about every run that begins so, or about the trials of the sweep with that id.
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
        files.refuse_url(data, "--data is a folder on this machine.")
        self._cwd, self._progress = Path(cwd), progress
        self._backend: Backend
        self._cluster: KubernetesBackend | None = None
        self._data: Path | None = None  # the folder of local runs
        if local:
            self._data = self._cwd / (data or _local_data(self._cwd, stack))
            self._backend = LocalBackend(self._data, self._cwd, stack, progress)
        else:
            from .backends.kubernetes import backend  # slow to import, and local runs do without it

            self._backend = self._cluster = backend.KubernetesBackend(self._cwd, stack, progress)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._backend.close()

    def submit(
        self,
        file: str | Path | None = None,
        settings: Iterable[str] | Mapping[str, Any] = (),
        *,
        command: Sequence[str] = (),
    ) -> Submission:
        """Queues the stack's run, with a run file and then `settings` laid over it. A local run trains at once.

        `settings` has options like `worker.gpus=2`, or is a map with the keys of `tfeks:training`.
        With `command`, it runs that command on this folder.
        """
        return self._backend.submit(overrides.read(self._cwd / file if file else None, settings, command))

    def stop(self, run: str, *, all: bool = False) -> Any:
        """Returns the status, or with `all` a list, when the processes have ended. What had ended stays as it was."""
        ids, active = selection.live(self._backend, run) if all else selection.select(self._backend, run)
        if live := unfinished(ids, active):
            self._backend.stop(live)
        runs = self._wait(ids, self._backend.active_runs() if live else active, _STOP_SECONDS, metrics=False)
        for each in runs:
            if each.state == "unknown" and each.id in live and not each.attempts:
                each.state, each.reason, each.problem = "stopped", "its turn had not come.", None
        return runs if all else runs[0]

    def retry(self, run: str, *, from_scratch: bool = False, changed_data: bool = False, all: bool = False) -> Any:
        """Starts a run again with the code and the settings that it had. Returns its whole id, or with `all` a list.

        Only with `changed_data` does it resume on other data than it started on.
        """
        ids, active = selection.select(self._backend, run, many=all)
        ids = changing.to_retry(self._statuses(ids, active), active, from_scratch=from_scratch, many=all)
        if from_scratch:
            self._refuse_needed(ids, active, "nothing was moved")
        self._backend.retry(ids, from_scratch=from_scratch, changed_data=changed_data and not from_scratch)
        return ids if all else ids[0]

    def shell(self, run: str | None = None, *, task: str | None = None, command: Sequence[str] = ()) -> int:
        """Runs `command`, or a shell, on this process's standard streams, and returns its exit status."""
        cluster = self._need_cluster(f"a local run has no pod. Its files are in {self._data}/runs.")
        if run is not None:
            return cluster.shell(selection.select(self._backend, run)[0][0], task, command)
        active = self._backend.active_runs()
        own = unfinished(self._backend.own_runs(active), active)
        running = [each for each in own if status_of(each, None, active[each]).state == "running"]
        if running[1:]:
            raise UsageError(line(f"{len(running)} runs are running. Name one: {', '.join(running)}."))
        return cluster.shell(running[0] if running else None, task, command)

    def status(
        self,
        run: str | None = None,
        *,
        metric: str | None = None,
        ascending: bool | None = None,
        all: bool = False,
        mine: bool = False,
    ) -> Status:
        """All runs, or one, or a sweep. Ranked runs come first, then deployed ones, then the newest."""
        return Overview(self._backend, run, all, mine, metric, ascending).read()[0]

    def watch(
        self,
        run: str | None = None,
        *,
        metric: str | None = None,
        ascending: bool | None = None,
        all: bool = False,
        mine: bool = False,
    ) -> Iterator[Status]:
        """`status` every few seconds, until those runs have ended."""
        overview = Overview(self._backend, run, all, mine, metric, ascending)
        status, active = overview.read()
        yield status
        while live := unfinished([each.id for each in status.runs], active):
            polls = watch(self._backend, lambda event: event.warning and self._progress(event), live, active, math.inf)
            for polled in itertools.islice(polls, 1, None):
                status, active = overview.read(polled)
                yield status

    def curves(self, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        """By run and by metric: `points`, each a place and a value, and `axis`, which is epoch, step or number."""
        return dict(zip(ids, self._backend.volume(fail_fast=True).curves(ids), strict=True))

    def logs(
        self, run: str | None = None, *, task: str | None = None, follow: bool = False, tail: int | None = None
    ) -> Iterator[str]:
        """The output of all attempts, or each log's last `tail` lines, in pieces of whole lines.

        `task` is such as `ps-0`, or `all`. With `follow`, the cause of each restart goes to `progress`.
        """
        if tail is not None and tail < 0:
            raise UsageError(f"--tail: {tail} is negative. Give a number of lines.")
        ids, active = selection.select(self._backend, run)
        volume = self._backend.volume()
        for each in ids:
            _check_task(each, task, active[each].tasks if each in active else [])
        reader = LogReader(volume, self._statuses(ids, active), task, tail)
        restarts = Restarts(volume, ids if follow else [], skip_earlier=tail is not None)
        for active in watch(self._backend, self._progress, ids, active, math.inf if follow else 0):  # noqa: B007, B020
            news = restarts.news()  # read first and told last, so that it follows the lines that led to it
            yield from reader.read()
            for text in news:
                self._progress(Progress(text, warning=True))
        yield from reader.read(last=True)
        for status in self._statuses(ids, active):
            if not reader.has_read(status.id):
                _check_task(status.id, task, [] if status.id in active else volume.tasks(status.id))
                notes = " ".join([f"{line(status.id)} has no output ({status.state}).", *status.explanation()])
                self._progress(Progress(notes))
            elif follow:
                self._progress(Progress(restarts.outcome(status)))

    def wait(
        self, run: str | None = None, *, timeout: float = math.inf, metrics: bool = True, all: bool = False
    ) -> list[RunStatus]:
        """How the runs ended; a failed run raises nothing. Without `metrics`, a success seldom needs a transfer pod."""
        ids, active = selection.select(self._backend, run, many=all)
        self._backend.close()  # so that no pod idles through a long run
        may_be_outdated = unfinished(ids, active) != ids and (not self._cluster or self._cluster.has_had_uploads())
        return self._wait(ids, active, timeout, metrics=metrics or may_be_outdated)

    def _wait(self, ids: list[str], active: Active, timeout: float, *, metrics: bool) -> list[RunStatus]:
        (active,) = deque(watch(self._backend, self._progress, ids, active, timeout), maxlen=1)
        runs = [status_of(each, None, active.get(each)) for each in ids]
        if metrics or any(each.state in CUT_SHORT for each in runs):
            try:
                runs = self._statuses(ids, active, fail_fast=True)
            except Failure as error:
                self._progress(Progress(str(error), warning=True))
        if late := unfinished(ids, active):
            raise WaitTimeout(f"{', '.join(late)} did not end within {timeout:.0f}s, and will go on.", runs, late)
        return runs

    def fetch(
        self, run: str | None = None, output: str | Path | None = None, *, only: Iterable[str] = (), all: bool = False
    ) -> list[Path]:
        """Copies each run's folder, or `only` these parts of it, into `output`. Returns the copies."""
        files.refuse_url(output, "Fetch into a folder, then copy that, as with `aws s3 sync FOLDER s3://BUCKET/PATH`.")
        parts, root = files.parts_of_run(only), self._cwd / (output or RESULTS)
        ids, active = selection.select(self._backend, run, many=all)
        volume = self._backend.volume()
        found = fetching.present(volume, ids, parts, self._progress)
        for each in unfinished(ids, active):
            self._progress(Progress(f"{each} has not ended, so these are its files so far.", warning=True))
        if self._data:
            files.refuse_nesting(self._data / "runs", root)
        if not root.is_dir():
            root.mkdir(parents=True)
            if output is None:  # keeps models out of git
                (root / ".gitignore").write_text("*\n")
        return fetching.fetch(volume, found, parts, root, self._progress)

    def upload(self, src: str | Path, dest: str | None = None) -> PurePosixPath:
        """Copies what is new in a file or a folder to the volume, all or nothing. Returns its path for runs."""
        files.refuse_url(src, "Download it first, or mount its bucket with storage.datasets.")
        source = Path(os.path.abspath(self._cwd / src))
        if not (source.is_file() or source.is_dir()):
            raise UsageError(line(f"{self._cwd / src} is not a file or a folder."))
        path = files.destination(source.name if dest is None else dest)
        if (source / files.RESERVED).exists():  # refused if it would land on the volume's own
            files.destination(str(path / files.RESERVED))
        if self._data:
            files.refuse_nesting(source, self._data / path)
        volume = self._backend.volume()
        # As with cp, a file goes into a folder. A folder becomes `dest`, so that a second upload updates the first.
        if (volume.kind(str(path)) == "folder" or (dest or "").endswith("/")) and source.is_file() and dest is not None:
            path = files.destination(str(path / source.name))
        uploading.upload(volume, source, path, self._live_runs, self._progress)
        self._note_upload()
        return layout.DATA / path

    def rm_path(self, path: str, *, confirm: Callable[[PurePosixPath], bool] = lambda _: True) -> PurePosixPath | None:
        """Deletes a file or a folder of data, and returns its path; or None if `confirm` declines that."""
        target, volume = files.destination(path), self._backend.volume()
        if target.parts[:1] in ((), ("runs",)):
            raise UsageError(line(f"{layout.DATA / target} holds runs. `tfeks rm RUN` deletes one."))
        if not volume.kind(str(target)):
            raise UsageError(line(f"the volume has no {layout.DATA / target}."))
        if not confirm(layout.DATA / target):
            return None
        volume.kind(".")  # the pod may have left during the question
        with files.failures():
            deque(volume.remove_path(str(target), self._live_runs()), maxlen=0)
        self._note_upload()
        return layout.DATA / target

    def _live_runs(self) -> list[str]:
        return unfinished(active := self._backend.active_runs(), active)

    def _note_upload(self) -> None:
        if self._cluster:
            self._cluster.note_upload()

    def diff(self, first: str, second: str) -> Comparison:
        """The settings, the data and the files of code in which two runs differ, and the metrics of both."""
        active, volume = self._backend.active_runs(), self._backend.volume()
        known = {*active, *volume.run_ids()}
        with files.failures():
            return compare(
                volume, *self._statuses([selection.resolve(each, known) for each in (first, second)], active)
            )

    def ls(self, path: str = ".") -> list[files.Entry]:
        """What a folder of the volume holds, by name; or the one file."""
        return files.listing(self._backend.volume(), files.relative(path))

    def rm(self, run: str, *, confirm: Callable[[Any], bool] = lambda _: True, all: bool = False) -> Any:
        """Deletes a run that has ended, and returns its whole id; or None if `confirm` declines its status.

        With `all`, both get lists.
        """
        ids, active = selection.select(self._backend, run, many=all)
        if live := unfinished(ids, active):
            raise Failure(line(f"{live[0]} is queued or running, so nothing was deleted. Stop it first."))
        self._refuse_needed(ids, active, "nothing was deleted")
        shown = self._statuses(ids, active)
        if not confirm(shown if all else shown[0]):
            return None
        changing.remove(self._backend, shown, self._refuse_needed)
        return ids if all else ids[0]

    def tensorboard(self, port: int | None = None, *, run: str | None = None) -> AbstractContextManager[str]:
        """Serves TensorBoard on a local port, and yields its address. It shows all runs, or those that begin so."""
        ids, active = selection.select(self._backend, run, many=True) if run else (None, self._backend.active_runs())
        self._backend.close()
        folders = tensorboard.folders(ids, unfinished(ids or active, active))
        return self._backend.tensorboard(folders, port, everything=ids is None)

    def serve(self, port: int | None = None) -> AbstractContextManager[str]:
        """Forwards a local port to the served model, and yields its address."""
        return self._need_cluster("only a stack serves a model. Set serving.run, and run `pulumi up`.").serve(port)

    def serving(self) -> Serving | None:
        """The served run and its replicas; None if the stack serves none."""
        return self._cluster.serving() if self._cluster else None

    def _need_cluster(self, refusal: str) -> "KubernetesBackend":
        """For what only a cluster can do. `refusal` tells the user of local runs what to do instead."""
        if self._cluster is None:
            raise UsageError(refusal)
        return self._cluster

    def _refuse_needed(self, ids: Sequence[str], active: Active, outcome: str) -> None:
        for run in sorted(self._cluster.served_runs().intersection(ids)) if self._cluster else ():
            advice = "Change or remove serving.run, run `pulumi up`, and let the old replicas stop."
            raise Failure(line(f"{run} is being served, so {outcome}. {advice}"))
        for other in self._statuses(unfinished(active, active), active):
            for run in (run for run in ids for path in other.data if path.startswith(f"{layout.DATA}/runs/{run}/")):
                raise Failure(line(f"{other.id} reads files of {run}, so {outcome}. Wait for it, or stop it first."))
            if (needed := other.settings.get("resumeFrom")) in ids:
                raise Failure(line(f"{other.id} resumes from {needed}, so {outcome}. Wait for it, or stop it first."))

    def _statuses(self, ids: Sequence[str], active: Active, *, fail_fast: bool = False) -> list[RunStatus]:
        return selection.statuses(self._backend, ids, active, fail_fast=fail_fast)


def _local_data(cwd: Path, stack: str | None) -> Path:
    """Relative to `cwd`. A folder that does not exist is refused, as it would seem to have no runs."""
    in_no_project = cwd.is_dir() and not stackfile.project_file(cwd)
    return LOCAL_DATA if in_no_project else stackfile.locate(cwd, stack).root / LOCAL_DATA


def _check_task(run: str, task: str | None, tasks: Sequence[str]) -> None:
    if tasks and task not in (None, ALL, SETUP, *tasks):
        raise UsageError(line(f"--task: {run} has no task {task}. Use one of: {', '.join([*tasks, ALL])}."))
