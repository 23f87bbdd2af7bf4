"""Decides for the whole run, in the lead's launcher: when to start, what to restart, and whose fault it was."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..strategies.base import index, role
from . import connections
from .activity import StallWatch, fingerprint
from .ending import Ending
from .gpu_use import GpuUse
from .group import Group
from .launch import Launch
from .output import say
from .setback import Setback
from .state import Fatal, Record

MAX_RESTARTS = 50  # after losses, with no new checkpoint in between
# When a whole run is stopped, one pod can be gone before SIGTERM has reached the next. The signal gets this long.
SIGTERM_LAG_SECONDS = 5
# A process that fails because its peer died can report first. The peer's report gets this long to arrive.
_SETTLE_SECONDS = 0.5
# For this long after a replaceable worker is lost, a failure is taken to be caused by that loss.
_AFTER_LOSS_SECONDS = 15
# For a GPU check that is still importing its framework, and for copying outputs to the volume.
_WRAP_UP_SECONDS = 900


class _Over(Exception):
    """The result is in run.json, or this pod is being stopped."""


class Coordinator:
    def __init__(
        self,
        spec: Launch,
        record: Record,
        group: Group,
        lead: Callable[[], tuple[float, str]],
        stopping: Callable[[], bool],
    ) -> None:
        """`lead` gives the time and the text of the lead's last output."""
        self._spec, self._record, self._group, self._lead, self._stopping = spec, record, group, lead, stopping
        self._deadline = time.monotonic() + spec.time_limit - record.age()
        self._kills: dict[str, tuple[int, int]] = {}  # the checkpoints then, and the kills in a row
        self._after_loss_until = self._sampled = 0.0
        self._gpu_use = GpuUse(spec, record)
        self._alone_since: float | None = None
        peers = [task for task in spec.group[1:] if role(task) != "evaluator"]
        self._unconnected = connections.OBSERVABLE and bool(peers) and not record.get("connected")

    def run(self, on_error: Callable[[OSError], None]) -> None:
        try:
            self._run()
        except OSError as error:
            on_error(error)
        else:
            if not self._stopping():  # a lead that is writing its last checkpoint needs its peers
                self._group.disconnect()

    def _run(self) -> None:
        try:
            if self._record.has_started():
                self._count(Setback("loss", f"pod {self._spec.pod} was lost"))
            while True:
                self._wait_for_peers()
                setback = self._attempt()
                if setback is None:
                    return
                self._wait_for_sigterm()
                self._count(setback)
                self._group.stop()
        except Fatal as fatal:
            self._record.fail(fatal.reason, fatal.output)
        except _Over:
            pass

    def _receive(self, timeout: float) -> None:
        self._group.receive(timeout)
        if self._stopping():
            raise _Over
        if self._unconnected and self._group.connected:
            self._unconnected = False
            self._record.note_connected()
        if fatal := next((ended for ended in self._group.exits.values() if ended.fatal), None):
            raise Fatal(f"{fatal.task}: {fatal.fatal.rstrip('.')}", fatal.output)
        if time.monotonic() >= self._deadline:
            limit = "timeouts.total" if self._spec.time_limit == self._spec.total_timeout else "its share of budgetUsd"
            raise Fatal(f"the run reached {limit} ({self._spec.time_limit} s)", self._lead()[1])

    def _check_result(self) -> None:
        """Another launcher may have failed the run, say for its GPU."""
        if self._record.result():
            raise _Over

    def _wait_for_sigterm(self) -> None:
        """A restart would take away the last checkpoint of a run that is being stopped. A replacement shows that
        it is not.
        """
        group = self._group
        while group.missing and time.monotonic() < group.last_leaving + SIGTERM_LAG_SECONDS:
            group.receive(0.2)
            if self._stopping():
                raise _Over

    def _wait_for_peers(self) -> None:
        began = checked = announced = time.monotonic()
        self._receive(0)
        while self._group.missing:
            now = time.monotonic()
            names = [f"{task} (pod {self._spec.id}-{index(task)})" for task in self._group.missing]
            peers = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
            if now - began >= self._spec.start_timeout:
                raise Fatal(f"{peers} did not start within timeouts.start ({self._spec.start_timeout} s)")
            if now - announced >= (5 if announced == began else 60):
                announced = now
                say(f"waiting for {peers}")
            if now - checked >= 1:
                checked = now
                self._check_result()
            self._receive(0.5)
        self._check_result()

    def _attempt(self) -> Setback | None:
        """Runs every task until the lead succeeds (None) or the whole run must restart."""
        group, spec = self._group, self._spec
        attempt = self._record.begin_attempt()
        say(f"attempt {attempt} of run {spec.id}")
        watch = StallWatch(spec.run_dir, spec.stall_timeout, lambda: self._lead()[0])
        self._after_loss_until, self._alone_since = 0, None
        began = surveyed = time.monotonic()
        while True:
            group.start(attempt)
            self._receive(min(spec.stall_timeout / 10, 1))
            self._replace_workers()
            if self._unconnected and time.monotonic() - surveyed >= min(max((surveyed - began) / 10, 0.5), 30):
                surveyed = time.monotonic()
                group.tell("survey")
            if self._lead_succeeded():
                return self._finish()
            if self._loss(leaving=False):
                return self._loss(leaving=True)
            if failed := next((ended for ended in group.exits.values() if ended.status), None):
                return self._find_cause(Setback.of(failed))
            self._check_workers()
            if watch.stalled():
                reason = f"stalled: no output from {spec.lead} and no change in the run directory"
                return self._find_cause(Setback("failure", f"{reason} for {spec.stall_timeout} s", self._lead()[1]))

    def _check_workers(self) -> None:
        """That their GPUs work, and that a chief still has any."""
        group, spec, now = self._group, self._spec, time.monotonic()
        if now - self._sampled >= 1:
            self._sampled = now
            self._gpu_use.check(
                {task: each for task, each in group.gpus.items() if task not in group.exits}, self._lead()[1]
            )
        if spec.has_chief and all(f"worker-{number}" in group.exits for number in range(spec.workers)):
            alone = f"every worker has exited with status 0, while {spec.lead} goes on without them"
            if self._alone_since is None:
                self._alone_since = now
                say(f"{alone}; it has timeouts.finish ({spec.finish_timeout} s) to end")
            if now - self._alone_since >= spec.finish_timeout:
                fix = (
                    "Workers must serve until the chief ends; a script that trains alone needs `strategy: independent`"
                )
                raise Fatal(f"{alone}, past timeouts.finish ({spec.finish_timeout} s). {fix}", self._lead()[1])

    def _finish(self) -> Setback | None:
        group, spec, output = self._group, self._spec, self._lead()[1]
        group.tell("survey")
        ending = Ending(spec, group, self._receive)
        if setback := ending.wait():
            return setback
        group.ask("terminate")
        # The lead's files come first, so that the others can leave out their copies of them.
        for tasks in (spec.group[:1], spec.group[1:]):
            group.ask("keep", tasks, _WRAP_UP_SECONDS)
        self._receive(0)
        if self._unconnected:
            advice = spec.strategy.advice_when_alone
            self._record.warn(f"The tasks never connected to each other, so each trained alone. {advice}")
        for warning in ending.warnings:
            self._record.warn(warning)
        self._record.succeed(output)
        return None

    def _lead_succeeded(self) -> bool:
        ended = self._group.exits.get(self._spec.lead)
        return ended is not None and ended.status == 0

    def _loss(self, *, leaving: bool) -> Setback | None:
        """The loss of a task that the others need. It outweighs even the lead's status 0."""
        group = self._group
        for task in sorted(group.lost | group.leaving if leaving else group.lost):
            if not self._spec.is_replaceable(task):
                return Setback.loss(task)
        return next(
            (Setback.of(e) for e in group.exits.values() if e.killed and not self._spec.is_replaceable(e.task)), None
        )

    def _replace_workers(self) -> None:
        group = self._group
        killed = {task: Setback.of(ended) for task, ended in group.exits.items() if ended.killed}
        lost = {task: Setback.loss(task) for task in group.lost}
        for task, setback in {**killed, **lost}.items():
            if self._spec.is_replaceable(task):
                self._count(setback, task)
                self._after_loss_until = time.monotonic() + _AFTER_LOSS_SECONDS
                group.forget(task)

    def _find_cause(self, suspect: Setback) -> Setback | None:
        """TensorFlow exits 1 for a lost peer as for a bug, so every launcher is asked before a retry is spent."""
        group = self._group
        time.sleep(_SETTLE_SECONDS)
        group.ask("report")
        self._receive(0)
        self._replace_workers()
        if loss := self._loss(leaving=True):
            return loss
        if self._lead_succeeded():
            return self._finish()
        suspect = next((Setback.of(e) for e in group.exits.values() if e.out_of_memory or e.status < 0), suspect)
        stalled_without_peer = group.missing and not group.exits
        if group.leaving or stalled_without_peer or time.monotonic() < self._after_loss_until:
            return Setback("loss", f"{suspect.reason}, after a worker was lost", suspect.output)
        return suspect

    def _count(self, setback: Setback, only: str = "") -> None:
        """Counts a setback, and fails the run if it is one too many. `only` names a task that restarts alone."""
        self._check_result()
        kind, reason, output = setback
        limit, checkpoints = self._spec.backoff_limit, fingerprint(self._spec.run_dir / "checkpoints")
        if kind == "failure":
            failures = self._record.count(setback, checkpoints, whole=True)
            if failures > limit:
                raise Fatal(f"{reason}; no retry is left (backoffLimit is {limit})", output)
            say(f"{reason}; retry {failures} of {limit}")
            return
        if kind == "kill":
            # A script that is killed every time, with no new checkpoint, is probably the cause itself.
            before, kills = self._kills.get(only, (checkpoints, 0))
            kills = kills + 1 if before == checkpoints else 1
            self._kills[only] = checkpoints, kills
            if kills > max(limit, 1):
                raise Fatal(f"{reason}, {kills} times with no new checkpoint in between", output)
        counted = not only or time.monotonic() >= self._after_loss_until  # workers that are lost together count once
        if self._record.count(setback, checkpoints, whole=not only, counted=counted) > MAX_RESTARTS:
            raise Fatal(f"{reason}; gave up after {MAX_RESTARTS} restarts with no new checkpoint", output)
        say(f"{reason}; restarting {only or 'every task'} without spending a retry")
