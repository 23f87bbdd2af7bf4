"""A launcher's edits of run.json. Every launcher of the run shares the file.

Only an edit takes the lock. EFS does not call a waiting client back, so it tries again after 1, 2, 4 ... 30 seconds.
"""

from __future__ import annotations

import json
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from .. import layout, record
from ..launch import Launch, mounted
from ..masking import Redactor
from ..outcomes import Fatal, RestartCause, Result
from ..record import RunRecord, Sweep
from ..storage import locked, retried, watched
from ..volume import earlier, metrics, traffic
from ..volume.work import WorkFolder
from . import accounting

_HISTORY = 20
_WARNINGS = 20
_CLOCK_SKEW_SECONDS = 5
_RESERVE_BYTES = 256 * 1024


class Recorder:
    def __init__(self, spec: Launch) -> None:
        self._spec = spec
        self._lock = spec.private_dir / record.LOCK
        self._sweep = Sweep.of(spec.sweep) if spec.sweep else None
        self._counting = False
        self._reserve = spec.private_dir / "reserve"
        self._gpu_samples: list[accounting.GpuSample] = []
        self._mask = Redactor(spec.secret_values).mask
        is_metered = spec.usd_per_hour is not None and spec.container == "worker"
        self.meter = traffic.Meter(spec.data_dir if is_metered else None)
        self._traffic: queue.SimpleQueue[tuple[float, float]] = queue.SimpleQueue()  # GB that are yet to be written
        self.traffic_usd = 0.0  # of this submission, as far as this launcher knows
        self.has_ended_the_run = False  # with its success

    def read(self) -> RunRecord:
        return self._read()[0]

    def _read(self) -> tuple[RunRecord, bool]:
        """Also whether the script has deleted or replaced the run directory's copy."""
        spec, problem = self._spec, None
        try:
            if data := record.load(spec.run_dir / record.FILE):
                return RunRecord.of(data), False
        except record.Unreadable as error:
            problem = Fatal(f"{spec.run_dir}/{error}")
        with suppress(record.Unreadable):
            if (spare := record.load(spec.private_dir / record.FILE)).get("submission") == spec.submission:
                return RunRecord.of(spare), True
        if problem:
            raise problem
        return record.read(spec.run_dir) or RunRecord(), False

    @contextmanager
    def _editing(self, *, after_result: bool = False) -> Iterator[RunRecord]:
        """Edits are dropped once the run has its result, unless `after_result`."""
        with watched(), locked(self._lock):
            run, displaced = self._read()
            before, closed = json.dumps(run.as_json()), run.is_final_for(self._spec.submission)
            yield run
            if closed and not after_result:
                run = RunRecord.of(json.loads(before))
            if displaced:
                with suppress(FileNotFoundError):
                    (self._spec.run_dir / record.FILE).rename(self._spec.run_dir / "run.script.json")
            if displaced or json.dumps(run.as_json()) != before:
                record.write(self._spec.run_dir, run)

    def restore(self) -> None:
        """Puts run.json back, if the script has deleted it."""
        with watched():
            displaced = self._read()[1]
        if displaced:
            with self._editing():
                pass

    def open(self) -> None:
        """The first launcher of a submission starts its clock and its retries."""
        spec = self._spec
        if (run := self.read()).submission == spec.submission and run.status == "running":
            self.traffic_usd = run.used_traffic_usd
            return
        with locked(self._lock):
            run = self.read()
            deleted_by_hand = not (run.submission or spec.run_dir.exists()) and (spec.private_dir / "work").exists()
            if run.starting_over or deleted_by_hand:
                earlier.set_aside(spec.run_dir, run)
            elif not spec.strategy.runs_together and run.workers != spec.workers and run.status != "succeeded":
                for folder in WorkFolder.all_of(spec.run_dir):  # each worker's share of the work has changed
                    folder.take_back()
                    folder.set_aside(f"{run.attempts}-on-{run.workers}-workers", forget=True)
        with self._editing(after_result=True) as run:
            run.join(self._sweep)
            if run.status == "pruned" and run.is_done_in(self._sweep):
                run.submission = spec.submission
            if run.submission == spec.submission or run.status == "succeeded":
                self.traffic_usd = run.used_traffic_usd
                return
            origin = json.loads((mounted(layout.ORIGIN) / layout.ORIGIN_FILE).read_bytes())
            run.git, run.owner = run.git if run.started else run.git or origin["git"], run.owner or origin.get("owner")
            if run.workers != spec.workers:  # independent workers then share out the work differently
                run.finished = []
            run.id, run.submission, run.workers = spec.id, spec.submission, spec.workers
            run.settings, run.trial, run.keys = spec.settings, spec.trial, spec.keys
            run.lead_decides, run.nodes, run.usd_per_hour = spec.lead_decides, spec.nodes, spec.usd_per_hour
            run.created, run.started = run.created or record.now(), record.now()
            run.status, run.reason, run.last_output, run.warnings = "running", "", "", []
            run.interrupted = run.notified = False
            run.failures = run.restarts = run.without_progress = run.used_traffic_usd = 0
            run.failures_by, run.starts, run.used_seconds, run.phase_began, run.ticked = {}, {}, 0, 0, None
            retried(lambda: self._reserve.write_bytes(bytes(_RESERVE_BYTES)))

    def keep_time(self, on_tick: Callable[[], None], on_error: Callable[[OSError], None]) -> None:
        """Adds up the time in which the lead's pod runs, so a wait in the queue counts for nothing.

        It is also what notices a volume that has failed while the script writes nothing, or swallows its errors.
        """

        def loop() -> None:
            while True:
                try:
                    with suppress(Fatal), self._editing() as run:
                        if self._counting:
                            self._account(run, going_on=True)
                    on_tick()
                except OSError as error:
                    return on_error(error)
                time.sleep(min(accounting.TICK_SECONDS, self._spec.silence_limit / 5))

        self._counting = True
        threading.Thread(target=loop, daemon=True).start()

    def note_gpus(self, percent: float, used_mib: int, total_mib: int) -> None:
        """It is written with the next tick."""
        self._gpu_samples.append(accounting.GpuSample(percent, used_mib, total_mib))

    def note_traffic(self, read_gb: float, written_gb: float) -> None:
        """It is written with the next tick."""
        if read_gb or written_gb:
            self._traffic.put((read_gb, written_gb))
            self.traffic_usd += traffic.usd(read_gb, written_gb)

    def note_data(self, now: dict[str, Any]) -> dict[str, Any]:
        """Returns the record's versions. Those that were there first stand."""
        with self._editing() as run:
            run.data = now | (run.data or {})
            return run.data

    def _add_traffic(self, run: RunRecord) -> None:
        self.note_traffic(*self.meter.take())
        while not self._traffic.empty():
            accounting.add_traffic(run, *self._traffic.get())
        self.traffic_usd = max(self.traffic_usd, run.used_traffic_usd)  # independent workers each add their own

    def _account(self, run: RunRecord, *, going_on: bool) -> None:
        accounting.tick(run, going_on=going_on)
        self._add_traffic(run)
        run.checked = (self._spec.run_dir / layout.CHECKED_FILE).exists()
        with suppress(OSError, ValueError):
            run.speed = json.loads((self._spec.run_dir / layout.SPEED_FILE).read_bytes())
        samples, self._gpu_samples = self._gpu_samples, []
        if samples:
            accounting.add_gpu_samples(run, samples)

    def lead_is_alive(self) -> bool:
        return accounting.is_ticking(self.read())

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

    def take_notification(self) -> RunRecord | None:
        """The run's record, for the one launcher that is to report its end."""

        def is_due(run: RunRecord) -> bool:
            return run.submission == self._spec.submission and run.status != "running" and not run.notified

        if not is_due(self.read()):
            return None
        with self._editing(after_result=True) as run:
            if not is_due(run):
                return None
            run.notified = True
            return run

    def result(self) -> Result | None:
        with watched():  # the file is replaced whole, and NFS asks the server whenever one is opened
            run = self.read()
        if run.is_final_for(self._spec.submission):
            return Result(run.status, run.reason, run.last_output, tuple(run.warnings))
        return Result("succeeded", f"{self._spec.lead} finished", "") if self._spec.lead in run.finished else None

    def created(self) -> float:
        """When the run first started, by this node's clock or an earlier one's."""
        with suppress(ValueError):
            return datetime.fromisoformat(self.read().created or "").timestamp() - _CLOCK_SKEW_SECONDS
        return 0

    def age(self) -> float:
        """Seconds that this submission has run."""
        run = self.read()
        accounting.tick(run)
        return run.used_seconds

    def note_connected(self) -> None:
        with self._editing() as run:
            run.connected = True

    def warn(self, warning: str) -> None:
        with self._editing(after_result=True) as run:
            run.warnings = list(dict.fromkeys([*run.warnings, self._mask(warning)]))[:_WARNINGS]

    def begin_attempt(self) -> int:
        with self._editing() as run:
            if "worker-0" in self._spec.tasks:
                accounting.begin_attempt(run)
            # Independent workers each count their own starts, and the run counts the most.
            most, lead = max(run.starts.values(), default=0), self._spec.lead
            run.starts[lead] = run.starts.get(lead, 0) + 1
            run.attempts += run.starts[lead] > most
            run.status, run.reason, run.interrupted, run.notified = "running", "", False, False
            return run.attempts

    def count(self, cause: RestartCause, checkpoints: int, *, whole: bool, counted: bool = True) -> int:
        """Notes a restart. Returns the lead's failures so far, or else the restarts since `checkpoints` changed.

        `whole`: the attempt ends with it.
        """
        folder, lead = self._spec.run_dir / "checkpoints", self._spec.lead
        with self._editing() as run:
            if whole and "worker-0" in self._spec.tasks:
                accounting.lose_attempt(run, folder.stat().st_mtime if folder.exists() else 0)
            number = max((each.get("number", 0) for each in run.history), default=0) + 1
            entry = {"number": number, "time": record.now(), "event": cause.reason, "output": cause.output}
            run.history, run.last_output = [*run.history, entry][-_HISTORY:], cause.output or run.last_output
            if cause.kind == "failure":
                run.failures += 1
                run.failures_by[lead] = run.failures_by.get(lead, 0) + 1
                return run.failures_by[lead]
            run.restarts += 1
            run.without_progress = (run.without_progress if run.checkpoints == checkpoints else 0) + counted
            run.checkpoints = checkpoints
            return run.without_progress

    def succeed(self, output: str, warnings: Sequence[str]) -> None:
        """The lead's part is done. The run has succeeded once every lead's is, unless it has diverged."""
        spec = self._spec
        with self._editing() as run:
            run.warnings = [*run.warnings, *warnings][:_WARNINGS]
            reason = f"{spec.lead} finished"
            if not spec.strategy.runs_together:
                run.finished = sorted({*run.finished, spec.lead})
                self._add_traffic(run)
                if any(f"worker-{number}" not in run.finished for number in range(spec.workers)):
                    return
                reason = "every worker finished"
            figures = metrics.summary(spec.private_dir).get("latest", {}) | metrics.latest(spec.run_dir / metrics.FILE)
            if name := metrics.diverged(figures):
                cause = f"training diverged: the last {name} is {figures[name]}"
                run.finished, reason = [], self._mask(f"{cause}. Lower the learning rate, or check the data")
            self._account(run, going_on=False)
            self.free_reserve()
            run.status, run.reason = "failed" if name else "succeeded", reason
            run.interrupted, run.last_output = False, output
        self.has_ended_the_run = not name

    def prune(self, reason: str) -> None:
        with self._editing() as run:
            self._counting = False
            self._account(run, going_on=False)
            self.free_reserve()
            run.status, run.reason, run.interrupted, run.last_output = "pruned", self._mask(reason), False, ""
            run.pruned_by = self._sweep.rule if self._sweep else ""

    def interrupt(self, output: str) -> None:
        user = self.stopped_by()
        outside = "stopped from outside: by an eviction, the queue, the Job's deadline or deletion, or Ctrl-C"
        self.fail(f"{user} ran `tfeks stop`" if user else outside, output, interrupted=True)

    def fail(self, reason: str, output: str, *, interrupted: bool = False) -> None:
        """`interrupted` leaves the run open, for a replacement pod to go on with."""
        with self._editing() as run:
            self._counting = False
            self._account(run, going_on=False)
            if not interrupted:
                self.free_reserve()
            run.status, run.reason, run.interrupted = "failed", reason, interrupted
            run.last_output = output or run.last_output
