"""run.json as a type. The launchers and the `tfeks` command write it, and `status` reads it."""

from __future__ import annotations

import json
import stat
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from .storage import replace_file, retried

FORMAT = 1
FILE, LOCK, SOURCE = "run.json", "record.lock", "source.tar.gz"
_SWEEPS = 20
_MAX_BYTES = 4 * 2**20  # a script can put anything in its place


class Unreadable(Exception):
    """The message begins with `run.json`, and has no full stop."""


class Sweep(NamedTuple):
    """What a trial knows of its sweep."""

    id: str
    keys: list[str]  # that are swept
    metric: str | None = None
    mode: str | None = None
    early_stop: bool = False
    budget_usd: float | None = None

    @classmethod
    def of(cls, data: dict[str, Any]) -> Sweep:
        """As `RunRecord.of`."""
        types = {"metric": (str,), "mode": (str,), "early_stop": (bool,), "budget_usd": (int, float)}
        keys = [each for each in data["keys"] if isinstance(each, str)] if isinstance(data.get("keys"), list) else []
        return cls(data["id"], keys, **{name: data[name] for name in types if type(data.get(name)) in types[name]})

    @property
    def rule(self) -> str:
        """A pruned trial stays so for as long as this is the same."""
        return json.dumps([self.id, self.metric, self.mode]) if self.early_stop else ""


@dataclass
class RunRecord:
    """docs/reference/recovery.md explains the fields for users."""

    id: str = ""
    status: str = ""  # running, succeeded, pruned or failed
    reason: str = ""
    interrupted: bool = False  # failed only because it was stopped from outside
    last_output: str = ""
    warnings: list[str] = field(default_factory=list)
    checked: bool = False  # under `strategy: keras`, the divided steps have equalled one process's
    history: list[dict[str, Any]] = field(default_factory=list)
    attempts: int = 0
    failures: int = 0
    restarts: int = 0
    created: str | None = None
    started: str | None = None
    updated: str | None = None
    # What was asked for, and by whom.
    submission: str = ""  # the Job's uid
    submitted: str | None = None  # when that Job was made; known once its end has been noted
    owner: str | None = None
    git: dict[str, Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    trial: dict[str, Any] = field(default_factory=dict)
    sweeps: list[dict[str, Any]] = field(default_factory=list)  # that have included it, the latest last
    pruned_by: str = ""  # the `rule` of its sweep then
    to_the_end: bool = False  # it was retried once it had been pruned
    keys: dict[str, Any] = field(default_factory=dict)
    lead_decides: bool = False  # the user wrote `successPolicy: Lead`; older `keys` have that as a default
    workers: int = 0
    data: dict[str, Any] | None = None  # what it started on, by path: see volume/versions.py
    earlier_data: list[dict[str, Any]] = field(default_factory=list)  # before each `retry --changed-data`
    # Where the time and the money went.
    seconds: float = 0
    used_seconds: float = 0
    startup_seconds: float = 0
    restart_seconds: float = 0
    nodes: float | None = None
    usd_per_hour: float | None = None
    read_gb: float = 0  # as EFS meters them
    written_gb: float = 0
    used_traffic_usd: float = 0  # by this submission
    speed: dict[str, Any] | None = None  # under `strategy: keras`
    gpu: dict[str, float] | None = None
    ticked: float | None = None
    phase_began: float = 0
    # The launchers' bookkeeping.
    starts: dict[str, int] = field(default_factory=dict)
    failures_by: dict[str, int] = field(default_factory=dict)
    finished: list[str] = field(default_factory=list)
    without_progress: int = 0
    checkpoints: int | None = None
    connected: bool = False
    notified: bool = False
    end_noted: str = ""  # the submission whose end has been copied from its Job
    starting_over: str | None = None  # the folder in earlier/ that the run's files are on their way to
    unknown: dict[str, Any] = field(default_factory=dict)  # a later release's fields, which are written back

    @classmethod
    def of(cls, data: dict[str, Any]) -> RunRecord:
        """A field of the wrong type gets its default, as a script can edit the file."""
        known = {name: value for name, value in data.items() if name in _TYPES and _is(value, _TYPES[name])}
        for name in known.keys() & {"warnings", "finished"}:
            known[name] = [each for each in known[name] if isinstance(each, str)]
        known["sweeps"] = [each for each in known.get("sweeps", ()) if _is_sweep(each)]
        if "data" in known:
            known["data"] = {path: each for path, each in known["data"].items() if _is_data(path, each)}
        return cls(**known, unknown={name: data[name] for name in data.keys() - _TYPES.keys() - {"format"}})

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **self.unknown, **{name: getattr(self, name) for name in _TYPES}}

    def is_final_for(self, submission: str) -> bool:
        """A success is for ever. Any other end holds until a launcher of a new Job has opened the record."""
        if self.status == "failed":
            return self.submission == submission and not self.interrupted
        return self.status == "succeeded" or (self.status == "pruned" and self.submission == submission)

    def is_done_in(self, sweep: Sweep | None) -> bool:
        """Whether a new Job, as a trial of that sweep or by itself, would have nothing to do."""
        is_pruned = self.status == "pruned" and sweep is not None and sweep.early_stop and sweep.rule == self.pruned_by
        return self.status == "succeeded" or is_pruned

    def join(self, sweep: Sweep | None) -> None:
        """A run that has ended by itself, or in another sweep, is ranked in this one too."""
        if sweep:
            self.sweeps = [*(each for each in self.sweeps if each["id"] != sweep.id), sweep._asdict()][-_SWEEPS:]


_BY_NAME = {"str": (str,), "bool": (bool,), "int": (int,), "float": (int, float), "list": (list,), "dict": (dict,)}
_TYPES = {
    each.name: _BY_NAME[str(each.type).partition("[")[0].partition(" ")[0]]
    for each in fields(RunRecord)
    if each.name != "unknown"
}


def _is(value: Any, types: tuple[type, ...]) -> bool:
    return type(value) in types and (int not in types or 0 <= value < 1e12)


def _is_data(path: str, value: Any) -> bool:
    return isinstance(value, dict) and path.startswith(("/data/", "/datasets/")) and ".." not in path.split("/")


def _is_sweep(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("id"), str)


def ended(run: RunRecord | None, ending: dict[str, Any]) -> RunRecord:
    """The record once a Job has ended. `ending` has the fields that Kubernetes and the submitter know.

    A launcher's own verdict stands, and so does all that a later Job has written.
    """
    end = RunRecord.of(ending)
    if run is None:
        return replace(end, end_noted=end.submission)
    is_later = run.submission != end.submission and max(run.submitted or "", run.started or "") > (end.submitted or "")
    # A Job that ends before its launcher has looked at a pruned trial has changed nothing.
    if is_later or run.is_final_for(end.submission) or run.status == "pruned" or run.end_noted == end.submission:
        return run
    output = run.last_output if run.submission == end.submission else ""
    verdict = {name: getattr(end, name) for name in ("status", "reason", "interrupted", "submission", "submitted")}
    described = {name: getattr(run, name) or getattr(end, name) for name in ("settings", "trial", "owner", "created")}
    described |= {"keys": end.keys, "lead_decides": end.lead_decides} if end.keys else {}
    run = replace(run, **verdict, **described, last_output=output or end.last_output, end_noted=end.submission)
    for sweep in end.sweeps:
        run.join(Sweep.of(sweep))
    return run


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def private_dir(run_dir: Path) -> Path:
    """tfeks's own files for a run. They are outside `runs/`, where its script may delete anything."""
    return run_dir.parents[1] / ".tfeks" / run_dir.name


def read(run_dir: Path) -> RunRecord | None:
    """None if the run has never started."""
    data = read_json(run_dir)
    return RunRecord.of(data) if data else None


def read_json(run_dir: Path) -> dict[str, Any]:
    """While a script has deleted the file, the launcher's spare copy stands in."""
    data = load(run_dir / FILE)
    if not data and run_dir.exists():
        with suppress(Unreadable):
            if (spare := load(private_dir(run_dir) / FILE)).get("status") == "running":
                return spare
    return data


def load(path: Path) -> dict[str, Any]:
    return retried(lambda: _load(path))


def _load(path: Path) -> dict[str, Any]:
    advice = "Remove it to resume from the checkpoints"
    try:
        info = path.stat()
        plausible = stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_BYTES
        data = json.loads(path.read_bytes(), parse_constant=str) if plausible else None
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        raise Unreadable(f"run.json is damaged: it is not valid JSON. {advice}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise Unreadable(f"run.json is not one that tfeks wrote. {advice}")
    if data["format"] != FORMAT:
        raise Unreadable(f"run.json has format {data['format']}, and this tfeks reads {FORMAT}. Upgrade tfeks")
    return data


def write(run_dir: Path, record: RunRecord) -> None:
    """The caller holds LOCK. The write counts once the run directory has it."""
    record.updated = now()
    for folder in (private_dir(run_dir), run_dir):
        replace_file(folder / FILE, json.dumps(record.as_json(), indent=2).encode() + b"\n")
