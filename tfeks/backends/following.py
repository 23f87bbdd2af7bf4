"""Follows runs until they end."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..errors import Unreachable
from .base import Backend, OnProgress, Progress
from .status import ActiveRun, status_of

POLL_SECONDS = 2
_OUTAGE_SECONDS = 300
Active = Mapping[str, ActiveRun]


def watch(
    backend: Backend, progress: OnProgress, ids: Sequence[str], active: Active, timeout: float
) -> Iterator[Active]:
    """The active runs, now and after each poll, until `ids` have ended. A short outage is only a warning."""
    began = time.monotonic()
    deadline, outage_since = began + timeout, None
    reported: dict[str, str] = {}
    yield active
    while unfinished(ids, active) and (left := deadline - time.monotonic()) > 0:
        for status in (status_of(run, None, active[run]) for run in unfinished(ids, active)):
            news = " ".join([status.state + ":" * bool(status.waiting), *(w["message"] for w in status.waiting)])
            if status.queue_position and len(ids) > 1:  # each trial that starts would move all the others up
                news = "waiting: in the queue."
            if status.state in ("waiting", "running") and reported.get(status.id) != news:
                reported[status.id] = news
                progress(Progress(f"{status.id} is {news}"))
        time.sleep(min(left, POLL_SECONDS, max(time.monotonic() - began, 0.5)))
        try:
            active, outage_since = backend.active_runs(), None
        except Unreachable as error:
            if outage_since is None:
                outage_since = time.monotonic()
                progress(Progress(f"{error} Still trying.", warning=True))
            if time.monotonic() - outage_since > _OUTAGE_SECONDS:
                raise
        else:
            yield active


def unfinished(ids: Iterable[str], active: Active) -> list[str]:
    return [run for run in ids if run in active and not active[run].ended]
