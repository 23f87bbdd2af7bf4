"""What every backend offers. `Client` builds its operations from these."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..agent.volume.versions import Summaries
from ..agent.volume.wire import Item, Message
from ..config.overrides import Overrides
from .status import ActiveRun

LOCAL_DATA = Path(".tfeks/data")  # in the project; stands for /data


class Progress(NamedTuple):
    message: str
    warning: bool = False
    copied: tuple[int, int] | None = None  # during a copy, which `message` names: bytes so far, and in all


OnProgress = Callable[[Progress], object]


class Submission(NamedTuple):
    ids: list[str]
    unchanged: dict[str, str]  # the state of each run that was there already
    worst_case_usd: float | None  # of all the runs


class Serving(NamedTuple):
    """The fields are those of `serving` in `tfeks status --json`."""

    run: str
    ready: int  # replicas that answer with that run's model
    replicas: int  # that the autoscaler wants
    min_replicas: int
    max_replicas: int
    cpu_percent: int | None  # the mean use, against the request
    earlier_runs: list[str]  # that still answer, during a rollover
    notes: list[str]  # why a replica is not ready, or the autoscaler cannot work


class Volume(Protocol):
    """The files that runs see below /data. Paths are relative to it."""

    def run_ids(self) -> list[str]: ...
    def history(self, run: str) -> list[Message]: ...  # its last failures and restarts
    def tasks(self, run: str) -> list[str]: ...  # those that have a log
    def log(self, run: str, task: str, offset: int) -> bytes: ...  # the next part; empty at the end
    def log_tail(self, run: str, task: str, lines: int) -> int: ...  # the offset of its last lines
    def kind(self, path: str) -> str | None: ...  # "file" or "folder"
    def entries(self, path: str) -> Iterable[Message]: ...  # each has `name`, `kind`, `size`, `modified`
    def content(self, path: str) -> bytes | None: ...  # a whole file of up to 16 MiB; None if it is absent
    def curves(self, ids: Sequence[str]) -> Iterable[Message]: ...  # by metric: `axis` and `points`
    def note_ends(self, endings: Mapping[str, Message]) -> Iterable[None]: ...  # as `record.ended`, once iterated
    def join(self, ids: Sequence[str], sweep: Message) -> None: ...  # as `RunRecord.join`
    def reprieve(self, run: str) -> None: ...  # a pruned trial can then start, and is not pruned again
    def start_over(self, run: str) -> None: ...  # moves its files to earlier/
    def remove(self, run: str) -> None: ...  # at once, but `sweep_up` frees the space
    def sweep_up(self) -> Iterable[None]: ...  # done once the result has been iterated
    def has(self, run: str, part: str) -> bool: ...  # whether `read` would find it
    def read(self, parts: Mapping[str, Sequence[str]]) -> Generator[Item, None, None]: ...  # of each run's folder
    def write(self, items: Iterator[Item]) -> None: ...

    def accept_data(self, run: str) -> None: ...  # its next launcher records the versions anew
    def catalog(self) -> Summaries: ...  # of the uploads
    def measure(self, paths: Sequence[str]) -> Iterable[Message]: ...  # summaries with `exists`, by pods' paths
    def uploaded_files(self, roots: Sequence[str]) -> Iterable[list[Any]]: ...  # as `uploads.known`
    def upload(self, items: Iterator[Item]) -> Iterable[None]: ...  # as `uploads.receive`, once iterated
    def remove_path(self, path: str, live: Sequence[str]) -> Iterable[None]: ...  # unless one of `live` uses it

    def share_source(self, ids: Sequence[str]) -> Iterable[str]:
        """Of runs with the same code: gives each a copy, if one of them has it. Otherwise yields them all."""

    def runs(self, ids: Sequence[str]) -> Iterable[Message]:
        """Each has `metrics`, `progress`, `problem` and `record`: run.json, less what is large and not shown.

        `changed_data` has the paths of its data that uploads have changed since.
        """


class Backend(Protocol):
    """What a cluster and this machine both do. `KubernetesBackend` has more, which local runs lack."""

    start_command: str  # for messages

    def active_runs(self) -> Mapping[str, ActiveRun]: ...
    def submit(self, overrides: Overrides) -> Submission: ...
    def stop(self, ids: Sequence[str]) -> None: ...  # asks live runs to end
    def retry(self, ids: Sequence[str], *, from_scratch: bool, changed_data: bool) -> None: ...  # of ended runs
    def user(self) -> str | None: ...  # the caller, as an owner of runs

    def tensorboard(self, folders: str, port: int | None, *, everything: bool) -> AbstractContextManager[str]:
        """Yields its address. `folders` is from `manifests.tensorboard.folders`."""

    def own_runs(self, active: Mapping[str, ActiveRun]) -> list[str]:
        """Those that a command means when it names none. If empty, the volume has to tell."""

    def holding(self, ids: Sequence[str], outcome: str) -> AbstractContextManager[None]:
        """Keeps runs that have ended from starting. If one is live it fails, and says that `outcome`."""

    def remove(self, run: str) -> None:
        """Deletes the folders of a run that is being held, and whatever else is known of it."""

    def volume(self, *, fail_fast: bool = False) -> Volume:
        """With `fail_fast`, its methods raise rather than wait for a node or for storage."""

    def close(self) -> None:
        """Frees what reaching the volume takes, until its next use."""
