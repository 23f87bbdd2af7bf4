"""run.json: the run's state and its result. Every launcher of the run shares it, under a lock."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from . import accounting, layout, runfile
from .launch import Launch, mounted
from .storage import locked, retried, watched

_HISTORY = 20
_WARNINGS = 20
_RESERVE_BYTES = 256 * 1024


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


def read(run_dir: Path) -> dict[str, Any]:
    """Empty if the run has never started."""
    try:
        return retried(lambda: runfile.read(run_dir))
    except runfile.Unreadable as error:
        raise Fatal(f"{run_dir}/{error}") from None


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class Record:
    def __init__(self, spec: Launch) -> None:
        self._spec = spec
        self._lock = spec.private_dir / "record.lock"
        self._counting = False
        self._reserve = spec.private_dir / "reserve"
        self._gpu_samples: list[accounting.GpuSample] = []

    @contextmanager
    def _editing(self, *, after_result: bool = False) -> Iterator[dict[str, Any]]:
        """Edits are dropped once the run has its result, unless `after_result`."""
        with watched(), locked(self._lock):
            state = read(self._spec.run_dir)
            before, closed = json.dumps(state), self._is_closed(state)
            yield state
            if (after_result or not closed) and json.dumps(state) != before:
                state["updated"] = _now()
                retried(lambda: self._write(state))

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
            if state.get("workers") != spec.workers:  # independent workers then share out the work differently
                state["finished"] = []
            state.update(failures_by={}, without_progress=0, phase_began=0, nodes=spec.nodes)
            retried(lambda: self._reserve.write_bytes(bytes(_RESERVE_BYTES)))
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

    def keep_time(self, on_error: Callable[[OSError], None]) -> None:
        """Adds up the time in which the lead's pod runs, so a wait in the queue counts for nothing.

        It is also what notices a volume that has failed while the script writes nothing, or swallows its errors.
        """

        def loop() -> None:
            while True:
                try:
                    with suppress(Fatal), self._editing() as state:
                        if self._counting:
                            self._account(state, going_on=True)
                except OSError as error:
                    return on_error(error)
                time.sleep(min(accounting.TICK_SECONDS, self._spec.silence_limit / 5))

        self._counting = True
        threading.Thread(target=loop, daemon=True).start()

    def note_gpus(self, percent: float, used_mib: int, total_mib: int) -> None:
        """It is written with the next tick."""
        self._gpu_samples.append(accounting.GpuSample(percent, used_mib, total_mib))

    def _account(self, state: dict[str, Any], *, going_on: bool) -> None:
        accounting.tick(state, going_on=going_on)
        samples, self._gpu_samples = self._gpu_samples, []
        if samples:
            accounting.add_gpu_samples(state, samples)

    def lead_is_alive(self) -> bool:
        return accounting.is_ticking(read(self._spec.run_dir))

    def free_reserve(self) -> None:
        """So that even a full volume has room to say that the run has ended."""
        with suppress(OSError):
            self._reserve.unlink()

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
        with watched(), locked(self._lock):  # taking the lock makes NFS drop what it has cached
            state = read(self._spec.run_dir)
        if self._is_closed(state):
            texts = state.get("reason", ""), state.get("last_output", ""), tuple(state.get("warnings", ()))
            return Result(state["status"] == "succeeded", *texts)
        lead = self._spec.lead
        return Result(True, f"{lead} finished", "") if lead in state.get("finished", []) else None

    def age(self) -> float:
        """Seconds that this submission has run."""
        state = read(self._spec.run_dir)
        accounting.tick(state)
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
            if "worker-0" in self._spec.tasks:
                accounting.begin_attempt(state)
            # Independent workers each count their own starts, and the run counts the most.
            starts, lead = state["starts"], self._spec.lead
            most = max(starts.values(), default=0)
            starts[lead] = starts.get(lead, 0) + 1
            state["attempts"] += starts[lead] > most
            state.update(status="running", reason="", interrupted=False, notified=False)
            return int(state["attempts"])

    def count(self, setback: tuple[str, str, str], checkpoints: int, *, whole: bool, counted: bool = True) -> int:
        """Notes a setback. Returns the lead's failures so far, or else the restarts since `checkpoints` changed.

        `whole`: the attempt ends with it.
        """
        kind, reason, output = setback
        folder, lead = self._spec.run_dir / "checkpoints", self._spec.lead
        with self._editing() as state:
            state["failures" if kind == "failure" else "restarts"] += 1
            if whole and "worker-0" in self._spec.tasks:
                accounting.lose_attempt(state, folder.stat().st_mtime if folder.exists() else 0)
            number = max((each.get("number", 0) for each in state["history"]), default=0) + 1
            entry = {"number": number, "time": _now(), "event": reason, "output": output}
            state["history"] = [*state["history"], entry][-_HISTORY:]
            state["last_output"] = output or state["last_output"]
            if kind == "failure":
                state["failures_by"][lead] = state["failures_by"].get(lead, 0) + 1
                return int(state["failures_by"][lead])
            before = state["without_progress"] if state.get("checkpoints") == checkpoints else 0
            state.update(without_progress=before + counted, checkpoints=checkpoints)
            return int(before + counted)

    def succeed(self, output: str) -> None:
        spec = self._spec
        with self._editing() as state:
            reason = f"{spec.lead} finished"
            if not spec.strategy.runs_together:
                state["finished"] = sorted({*state["finished"], spec.lead})
                if any(f"worker-{number}" not in state["finished"] for number in range(spec.workers)):
                    return
                reason = "every worker finished"
            self._account(state, going_on=False)
            self.free_reserve()
            state.update(status="succeeded", reason=reason, interrupted=False, last_output=output)

    def interrupt(self, output: str) -> None:
        user = self.stopped_by()
        outside = "stopped from outside: by an eviction, the queue, the Job's deadline or deletion, or Ctrl-C"
        self.fail(f"{user} ran `tfeks stop`" if user else outside, output, interrupted=True)

    def fail(self, reason: str, output: str, *, interrupted: bool = False) -> None:
        """`interrupted` leaves the run open, for a replacement pod to go on with."""
        with self._editing() as state:
            self._counting = False
            self._account(state, going_on=False)
            if not interrupted:
                self.free_reserve()
            state.update(status="failed", reason=reason, interrupted=interrupted)
            state["last_output"] = output or state.get("last_output", "")
