"""run.json: the run's state and its result. Every launcher of the run shares it, under a lock."""

from __future__ import annotations

import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from . import layout, runfile
from .launch import Launch, mounted

_HISTORY = 20
_WARNINGS = 20
_TICK_SECONDS = 30


class Fatal(Exception):
    """The run cannot succeed, and a retry would not help."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.reason, self.output = reason, output


class Result(NamedTuple):
    succeeded: bool
    reason: str
    output: str
    warnings: tuple[str, ...] = ()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other pods too, as EFS supports locks. The kernel releases it if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def read(run_dir: Path) -> dict[str, Any]:
    """Empty if the run has never started."""
    try:
        return runfile.read(run_dir)
    except runfile.Unreadable as error:
        raise Fatal(f"{run_dir}/{error}") from None


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _tick(state: dict[str, Any], *, going_on: bool) -> None:
    """A longer gap than a few ticks means that the lead's pod was gone."""
    now = time.time()
    passed = now - (state.get("ticked") or now)
    for total in ("seconds", "used_seconds"):
        state[total] = round(state.get(total, 0) + (passed if 0 < passed < 3 * _TICK_SECONDS else 0), 1)
    state["ticked"] = now if going_on else None


class Record:
    def __init__(self, spec: Launch) -> None:
        self._spec = spec
        self._lock = spec.private_dir / "record.lock"
        self._counting = False

    @contextmanager
    def _editing(self, *, after_result: bool = False) -> Iterator[dict[str, Any]]:
        """Edits are dropped once the run has its result, unless `after_result`."""
        with locked(self._lock):
            state = read(self._spec.run_dir)
            before, closed = json.dumps(state), self._is_closed(state)
            yield state
            if (after_result or not closed) and json.dumps(state) != before:
                state["updated"] = _now()
                self._write(state)

    def _write(self, state: dict[str, Any]) -> None:
        self._spec.run_dir.mkdir(parents=True, exist_ok=True)
        partial = self._spec.run_dir / ".run.json.partial"
        with partial.open("w", encoding="utf-8") as file:
            json.dump(state, file, indent=2)
            file.write("\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._spec.run_dir / "run.json")

    def _is_closed(self, state: dict[str, Any]) -> bool:
        """A success is for ever. A failure holds until the Job is made again."""
        if state.get("status") == "failed":
            return state.get("submission") == self._spec.submission and not state.get("interrupted")
        return state.get("status") == "succeeded"

    def open(self) -> None:
        """The first launcher of a submission starts its clock and its retries."""
        spec = self._spec
        if layout.FROM_SCRATCH in os.environ:
            self._set_aside()
        with self._editing() as state:
            if state.get("submission") == spec.submission:
                return
            state.update(
                format=runfile.FORMAT, id=spec.id, status="running", reason="", interrupted=False, last_output=""
            )
            state.update(attempts=state.get("attempts", 0), failures=0, restarts=0)
            state.update(created=state.get("created", _now()), started=_now(), submission=spec.submission)
            state.update(workers=spec.workers, trial=spec.trial, settings=spec.settings, warnings=[])
            state.update(keys=spec.keys, usd_per_hour=spec.usd_per_hour, notified=False)
            state.update(seconds=state.get("seconds", 0), used_seconds=0, ticked=None)
            origin = mounted(layout.ORIGIN) / layout.ORIGIN_FILE
            for name, value in json.loads(origin.read_bytes()).items():
                state.setdefault(name, value)
            state.update(history=state.get("history", []), finished=state.get("finished", []), starts={})

    def _set_aside(self) -> None:
        """Moves what earlier submissions left into a folder within the run's. run.json goes last."""
        spec = self._spec
        with locked(self._lock):
            state = read(spec.run_dir)
            if state and state.get("submission") != spec.submission:
                earlier = spec.run_dir / "earlier" / f"{state.get('started', '').replace(':', '')}"
                earlier.mkdir(parents=True, exist_ok=True)
                (spec.private_dir / "setup.tar").unlink(missing_ok=True)
                for name in sorted(set(os.listdir(spec.run_dir)) - {"earlier"}, key="run.json".__eq__):
                    (spec.run_dir / name).rename(earlier / name)

    def keep_time(self) -> None:
        """Adds up the time in which the lead's pod runs. So a wait in the queue counts for nothing."""

        def loop() -> None:
            while True:
                with suppress(OSError, Fatal), self._editing() as state:
                    if self._counting:
                        _tick(state, going_on=True)
                time.sleep(_TICK_SECONDS)

        self._counting = True
        threading.Thread(target=loop, daemon=True).start()

    def stopped_by(self) -> str | None:
        """Who has run `tfeks stop`."""
        with suppress(OSError, ValueError, KeyError):
            marker = json.loads((self._spec.private_dir / layout.STOP_FILE).read_bytes())
            return str(marker["by"]) if marker["submission"] == self._spec.submission else None
        return None

    def take_notification(self) -> dict[str, Any] | None:
        """The run's state, for the one launcher that is to report its end."""
        with self._editing(after_result=True) as state:
            own = state.get("submission") == self._spec.submission
            if not own or state["status"] == "running" or state.get("notified"):
                return None
            state["notified"] = True
            return state

    def result(self) -> Result | None:
        with locked(self._lock):  # taking the lock makes NFS drop what it has cached
            state = read(self._spec.run_dir)
        if self._is_closed(state):
            texts = state.get("reason", ""), state.get("last_output", ""), tuple(state.get("warnings", ()))
            return Result(state["status"] == "succeeded", *texts)
        lead = self._spec.lead
        return Result(True, f"{lead} finished", "") if lead in state.get("finished", []) else None

    def age(self) -> float:
        """Seconds that this submission has run."""
        state = read(self._spec.run_dir)
        _tick(state, going_on=True)
        return float(state["used_seconds"])

    def get(self, field: str) -> Any:
        return read(self._spec.run_dir).get(field)

    def note_connected(self) -> None:
        with self._editing() as state:
            state["connected"] = True

    def warn(self, warning: str) -> None:
        with self._editing(after_result=True) as state:
            state["warnings"] = list(dict.fromkeys([*state.get("warnings", ()), warning]))[:_WARNINGS]

    def has_started(self) -> bool:
        return self._spec.lead in read(self._spec.run_dir)["starts"]

    def begin_attempt(self) -> int:
        with self._editing() as state:
            # Independent workers each count their own starts, and the run counts the most.
            starts, lead = state["starts"], self._spec.lead
            most = max(starts.values(), default=0)
            starts[lead] = starts.get(lead, 0) + 1
            state["attempts"] += starts[lead] > most
            state.update(status="running", reason="", interrupted=False, notified=False)
            return int(state["attempts"])

    def count(self, counter: str, reason: str, output: str) -> int:
        """Adds one to `failures` or `restarts`, and returns the new count."""
        with self._editing() as state:
            state[counter] += 1
            number = max((each.get("number", 0) for each in state["history"]), default=0) + 1
            entry = {"number": number, "time": _now(), "event": reason, "output": output}
            state["history"] = [*state["history"], entry][-_HISTORY:]
            state["last_output"] = output or state["last_output"]
            return int(state[counter])

    def succeed(self, output: str) -> None:
        spec = self._spec
        with self._editing() as state:
            reason = f"{spec.lead} finished"
            if not spec.strategy.runs_together:
                state["finished"] = sorted({*state["finished"], spec.lead})
                if any(f"worker-{number}" not in state["finished"] for number in range(spec.workers)):
                    return
                reason = "every worker finished"
            _tick(state, going_on=False)
            state.update(status="succeeded", reason=reason, interrupted=False, last_output=output)

    def interrupt(self, output: str) -> None:
        user = self.stopped_by()
        outside = "stopped from outside: by an eviction, the queue, the Job's deadline or deletion, or Ctrl-C"
        self.fail(f"{user} ran `tfeks stop`" if user else outside, output, interrupted=True)

    def fail(self, reason: str, output: str, *, interrupted: bool = False) -> None:
        """`interrupted` leaves the run open, for a replacement pod to go on with."""
        with self._editing() as state:
            self._counting = False
            _tick(state, going_on=False)
            state.update(status="failed", reason=reason, interrupted=interrupted)
            state["last_output"] = output or state.get("last_output", "")
