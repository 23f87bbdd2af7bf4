"""Which runs a command means."""

from collections.abc import Iterable, Sequence

from ..config.problems import nearest
from ..errors import Failure, UsageError
from ..text import line
from . import sweeps
from .base import Backend
from .following import Active, unfinished
from .status import RunStatus, status_of

SWEEP = "-sweep-"  # in a sweep's id


def statuses(backend: Backend, ids: Sequence[str], active: Active, *, fail_fast: bool = False) -> list[RunStatus]:
    stored = backend.volume(fail_fast=fail_fast).runs(ids)
    return [status_of(run, each, active.get(run)) for run, each in zip(ids, stored, strict=True)]


def select(backend: Backend, given: str | None, *, many: bool = False) -> tuple[list[str], Active]:
    """One run; with `many` all that begin so, or a sweep's trials; with no name, the caller's latest run or sweep."""
    active = backend.active_runs()
    if given is None and (own := backend.own_runs(active)):
        return own, active
    if given is not None and (many or given in active):
        return _among_all(backend, given, active) if many else [given], active
    known = sorted({*active, *backend.volume().run_ids()})
    return _latest(backend, known, active) if given is None else [resolve(given, known)], active


def live(backend: Backend, given: str) -> tuple[list[str], Active]:
    """As `select` with `many`, but if some that begin so go on, just those. They are known without the volume."""
    active = backend.active_runs()
    if going := unfinished(beginning_with(given, active), active):
        return going, active
    return _among_all(backend, given, active), active


def _among_all(backend: Backend, given: str, active: Active) -> list[str]:
    known = sorted({*active, *backend.volume().run_ids()})
    matches = beginning_with(given, known)
    return matches or sorted(run.id for run in sweep_named(given, statuses(backend, known, active)).trials)


def _latest(backend: Backend, known: list[str], active: Active) -> list[str]:
    stored = mine(backend, statuses(backend, known, active))
    if not stored:
        raise Failure(f"there is no run yet of yours. Start one with `{backend.start_command}`, or name one.")
    newest = max(stored, key=lambda each: each.updated or each.created or "")
    return [each.id for each in sweeps.same_sweep(stored, newest)]


def mine(backend: Backend, runs: list[RunStatus]) -> list[RunStatus]:
    """Pulumi's and local ones have no owner."""
    user = backend.user() if any(each.owner for each in runs) else None
    return [each for each in runs if not user or each.owner in (user, None)]


def beginning_with(given: str, known: Iterable[str]) -> list[str]:
    return sorted(run for run in known if given and run.startswith(given))


def sweep_named(given: str, runs: Sequence[RunStatus]) -> sweeps.Group:
    found = {each.sweep.id: each for each in sweeps.groups(runs)}
    if len(matches := beginning_with(given, found)) > 1:
        raise _ambiguous(given, "sweeps", matches, "Give more of the id.")
    if not matches:
        raise _unknown(given, [*found, *(run.id for run in runs)])
    return found[matches[0]]


def resolve(given: str, known: Iterable[str]) -> str:
    ids = sorted(known)
    matches = [given] if given in ids else beginning_with(given, ids)
    if len(matches) > 1:
        raise _ambiguous(given, "runs", matches, "Give more of the id, or add --all if the command has it.")
    if not matches and SWEEP in given:
        raise UsageError(line(f"there is no run {given}. For a sweep, add --all if the command has it."))
    if not matches:
        raise _unknown(given, ids)
    return matches[0]


def _ambiguous(given: str, what: str, matches: list[str], advice: str) -> UsageError:
    shown = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
    return UsageError(line(f"{len(matches)} {what} begin with {given}: {shown}. {advice}"))


def _unknown(given: str, known: list[str]) -> UsageError:
    advice = f"Did you mean {match}?" if (match := nearest(given, known)) else "`tfeks status` lists the runs."
    return UsageError(line(f"there is no run {given}. {advice}"))
