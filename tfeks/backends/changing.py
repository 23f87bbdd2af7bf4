"""Which runs `retry` takes, and how `rm` deletes them while other commands are at work."""

from collections import deque
from collections.abc import Callable, Sequence

from ..errors import Failure
from ..text import line
from . import files, selection
from .base import Backend
from .following import Active, unfinished
from .status import CUT_SHORT, RunStatus

_BATCH = 16  # a cluster keeps a run's name for a limited time


def to_retry(runs: Sequence[RunStatus], active: Active, *, from_scratch: bool, many: bool) -> list[str]:
    """Of `many`, the pruned ones are left out: to train them all would undo the sweep's saving."""
    live = unfinished([run.id for run in runs], active)
    if live and (from_scratch or not many):
        raise Failure(f"{live[0]} is queued or running. To start it again, stop it first.")
    if from_scratch:
        return [run.id for run in runs]
    if not many and runs[0].state == "succeeded":
        raise Failure(f"{runs[0].id} has succeeded, so nothing is left to do. --from-scratch trains it again.")
    if chosen := [run.id for run in runs if run.id not in live and (run.state in CUT_SHORT or not many)]:
        return chosen
    advice = " To train a pruned trial to its end, name it without --all." * any(run.state == "pruned" for run in runs)
    raise Failure(f"none of those runs has failed or was stopped, so nothing was retried.{advice}")


def remove(backend: Backend, shown: Sequence[RunStatus], refuse: Callable[[Sequence[str], Active, str], None]) -> None:
    """`shown` is what the user has agreed to delete. `refuse` raises if something needs one of the runs."""
    with files.failures():
        for start in range(0, len(shown), _BATCH):
            batch = {run.id: run.attempts or 0 for run in shown[start : start + _BATCH]}
            outcome = f"only {start} of the runs were deleted" if start else "nothing was deleted"
            with backend.holding(list(batch), outcome):
                refuse(list(batch), backend.active_runs(), outcome)
                for run in selection.statuses(backend, list(batch), {}):
                    if (run.attempts or 0) != batch[run.id]:
                        raise Failure(line(f"{run.id} has trained again meanwhile, so {outcome}."))
                for name in batch:
                    backend.remove(name)
        deque(backend.volume().sweep_up(), maxlen=0)
