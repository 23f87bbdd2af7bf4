"""Gives the policy its events and the time, and carries out its actions."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from .. import layout
from ..launch import Launch
from ..launcher.activity import StallWatch, checkpoints_of
from ..launcher.folders import Folders
from ..launcher.recorder import Recorder
from ..outcomes import Fatal, RestartCause
from ..output import say
from . import events as e
from .gpu_use import GpuUse
from .group import Group
from .monitor import Monitor
from .policy import decide
from .state import Rules, State
from .trial import Trial

_TICK_SECONDS = 0.25
_PING_SECONDS = 2


class _Over(Exception):
    """The result is in run.json, or this pod is being stopped."""


def _rules(spec: Launch, deadline: float) -> Rules:
    limit = "timeouts.total" if spec.time_limit == spec.total_timeout else "its share of budgetUsd"
    return Rules(
        run=spec.id,
        group=tuple(spec.group),
        replaceable=frozenset(filter(spec.is_replaceable, spec.group)),
        success_policy=spec.success_policy,
        backoff_limit=spec.backoff_limit,
        start_timeout=spec.start_timeout,
        finish_timeout=spec.finish_timeout,
        deadline=deadline,
        out_of_time=f"the run reached {limit} ({spec.time_limit} s)",
        ports={task: spec.address(task)[1] for task in spec.group},
        one_host=bool(spec.local_ports),
        must_connect=spec.strategy.distributes_script,
        advice_when_alone=spec.strategy.advice_when_alone,
    )


class Coordinator:
    def __init__(
        self,
        spec: Launch,
        record: Recorder,
        group: Group,
        folders: Folders,
        trial: Trial,
        lead: Callable[[], tuple[float, str]],
        stopping: Callable[[], bool],
    ) -> None:
        """`lead` gives the time and the text of the lead's last output."""
        self._spec, self._record, self._group, self._folders = spec, record, group, folders
        self._lead, self._stopping = lead, stopping
        self._rules = _rules(spec, time.monotonic() + spec.time_limit - record.age())
        self._state = State(time.monotonic(), connected=record.read().connected)
        self._gpu_use = GpuUse(spec, record)
        self._trial, self._monitor = trial, Monitor(spec, folders.of(spec.lead).root, record.created())
        self._attempt = 0
        self._stall_watch: StallWatch | None = None
        self._pinged = self._looked = self._copied = 0.0
        self._pulse = b""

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
            if self._spec.lead in self._record.read().starts:
                self._carry_out([e.Count(RestartCause("loss", f"pod {self._spec.pod} was lost"))])
            while True:
                for event in self._group.receive(_TICK_SECONDS):
                    self._deliver(event)
                self._tick()
        except Fatal as fatal:
            self._monitor.look(last=True)
            self._record.fail(fatal.reason, fatal.output)
        except _Over:
            pass

    def _tick(self) -> None:
        now, state, stalled = time.monotonic(), self._state, ""
        if now - self._pinged >= _PING_SECONDS:
            self._pinged = now
            self._group.send("ping")
        if now - self._looked >= 1:
            self._looked = now
            self._look_for_copies(now)
            if state.phase == "gathering":
                self._check_result()
            elif state.phase == "running":
                live = state.started - state.exits.keys()
                self._gpu_use.check({t: each for t, each in self._group.gpus.items() if t in live}, self._lead()[1])
        if state.phase == "running" and self._stall_watch and self._stall_watch.stalled():
            silence = f"no output from {self._spec.lead} and no change in its folder or the run directory"
            stalled = f"stalled: {silence} for {self._spec.stall_timeout} s"
        self._monitor.look()
        ending = self._trial.ending(self._monitor.curves) or self._overspent(now)
        self._deliver(e.Tick(self._lead()[1], stalled, ending, copying=self._copied == now))

    def _look_for_copies(self, now: float) -> None:
        if self._spec.data and not self._state.present.issuperset(self._rules.group):
            with suppress(OSError):
                before, self._pulse = self._pulse, (self._spec.private_dir / layout.COPYING_FILE).read_bytes()
                self._copied = now if self._pulse != before else self._copied

    def _overspent(self, now: float) -> e.Fail | None:
        """The deadline allows for the nodes alone."""
        spec, traffic = self._spec, self._record.traffic_usd
        seconds = spec.time_limit - (self._rules.deadline - now) + spec.idle_seconds
        nodes = (spec.usd_per_hour or 0) * seconds / 3600
        if not (spec.budget_usd and traffic and nodes + traffic >= spec.budget_usd):
            return None
        cause = f"${traffic:,.2f} went on reading and writing the volume, and its nodes may cost ${nodes:,.2f}"
        fix = "Raise that, or list what it reads again and again in training.data"
        return e.Fail(f"the run has used its budgetUsd of {spec.budget_usd:g}: {cause}. {fix}", self._lead()[1])

    def _deliver(self, event: e.Event) -> None:
        if self._stopping():
            raise _Over
        self._state, actions = decide(self._rules, self._state, event, time.monotonic())
        self._carry_out(actions)

    def _carry_out(self, actions: list[e.Action]) -> None:
        spec, group, record = self._spec, self._group, self._record
        for action in actions:
            if isinstance(action, e.Ask):
                failed = self._state.failure is not None
                group.send(
                    action.order, action.tasks, reason="the run has failed" if failed else f"{spec.lead} has finished"
                )
            elif isinstance(action, e.Tell):
                group.send(action.order)
            elif isinstance(action, e.Drop):
                group.drop(action.tasks)
            elif isinstance(action, e.Start):
                group.gpus.pop(action.task, None)
                group.send("start", (action.task,), task=action.task, attempt=self._attempt)
            elif isinstance(action, e.BeginAttempt):
                self._check_result()
                self._monitor.begin_attempt()
                self._attempt = record.begin_attempt()
                say(f"attempt {self._attempt} of run {spec.id}")
                watched = [spec.run_dir, self._folders.of(spec.lead).root]
                self._stall_watch = StallWatch(watched, spec.stall_timeout, lambda: max(self._lead()[0], self._copied))
            elif isinstance(action, e.Count):
                self._check_result()
                checkpoints = checkpoints_of(spec.run_dir, self._folders.of(spec.lead).root)
                total = record.count(action.cause, checkpoints, whole=not action.only, counted=action.counted)
                self._deliver(e.Counted(action, total, checkpoints))
            elif isinstance(action, e.NoteConnected):
                record.note_connected()
            elif isinstance(action, e.Say):
                say(action.message)
            elif isinstance(action, e.Fail):
                raise Fatal(action.reason, action.output)
            else:
                self._end(action)

    def _end(self, action: e.Succeed | e.Prune) -> None:
        self._monitor.look(last=True)
        self._folders.put_away(self._spec.group)  # its files are in place before anyone hears of its end
        if isinstance(action, e.Prune):
            self._record.prune(action.reason)
        else:
            self._record.succeed(action.output, (*action.warnings, *self._trial.finish(self._monitor.curves)))
        raise _Over

    def _check_result(self) -> None:
        """Another launcher may have failed the run, say for its GPU."""
        if self._record.result():
            raise _Over
