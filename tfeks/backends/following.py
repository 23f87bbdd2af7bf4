"""Finds runs by the beginning of their ids, and follows them until they end."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..config.problems import nearest
from ..errors import Unreachable, UsageError
from ..text import line
from .base import Backend, OnProgress, Progress
from .status import ActiveRun, status_of

POLL_SECONDS = 2
_OUTAGE_SECONDS = 300
Active = Mapping[str, ActiveRun]


def watch(
    backend: Backend, progress: OnProgress, ids: Sequence[str], active: Active, timeout: float
) -> Iterator[Active]:
    """The active runs, now and after each poll, until `ids` have ended. A short outage is only a warning."""
    deadline, outage_since = time.monotonic() + timeout, None
    reported: dict[str, str] = {}
    yield active
    while unfinished(ids, active) and (left := deadline - time.monotonic()) > 0:
        for status in (status_of(run, None, active[run]) for run in unfinished(ids, active)):
            news = " ".join([status.state + ":" * bool(status.waiting), *(w["message"] for w in status.waiting)])
            if status.state in ("waiting", "running") and reported.get(status.id) != news:
                reported[status.id] = news
                progress(Progress(f"{status.id} is {news}"))
        time.sleep(min(left, POLL_SECONDS))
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


def resolve(given: str, known: Iterable[str]) -> str:
    ids = sorted(known)
    matches = [given] if given in ids else [run for run in ids if given and run.startswith(given)]
    if len(matches) > 1:
        shown = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
        raise UsageError(line(f"{len(matches)} runs begin with {given}: {shown}. Give more of the id."))
    if not matches:
        advice = f"Did you mean {match}?" if (match := nearest(given, ids)) else "`tfeks status` lists the runs."
        raise UsageError(line(f"there is no run {given}. {advice}"))
    return matches[0]
