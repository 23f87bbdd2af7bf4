"""When to start, what to restart, and how the run ends: from events to actions, with no clock, socket or file.

An attempt goes through these phases. One that has to restart goes on to `sparing`, `counting` and `stopping`.

    gathering -> preparing -> running -> confirming -> finishing -> rechecking -> terminating -> keeping -> over
                                 \\-> suspecting -> questioning
                                 \\-> settling -> terminating, if the sweep ends the run
"""

from __future__ import annotations

import math

from ...strategies.base import index
from ..layout import SIGTERM_LAG_SECONDS
from ..outcomes import RestartCause
from . import contact, verdict
from . import events as e
from .state import Rules, State

MAX_RESTARTS = 50  # after losses, with no new checkpoint in between
ANSWER_SECONDS = 30
# A process that fails because its peer died can report first. The peer's report gets this long to arrive.
SETTLE_SECONDS = 0.5
# For this long after a replaceable worker is lost, a failure is taken to be caused by that loss.
AFTER_LOSS_SECONDS = 15


def decide(rules: Rules, state: State, event: e.Event, now: float) -> tuple[State, list[e.Action]]:
    """The state after `event`, and what to do. A `Count` has to be answered before any other event is delivered."""
    step = _Step(rules, state.copy(), now)
    if state.phase != "over":
        step.note(event)
        step.advance(event.stalled if isinstance(event, e.Tick) else "")
    return step.state, step.actions


class _Step:
    def __init__(self, rules: Rules, state: State, now: float) -> None:
        self.rules, self.state, self.now = rules, state, now
        self.actions: list[e.Action] = []

    def note(self, event: e.Event) -> None:
        state = self.state
        if isinstance(event, e.Joined):
            state.present.update(event.tasks)
        elif isinstance(event, e.Leaving):
            state.leaving.update(event.tasks)
            state.last_leaving = self.now
        elif isinstance(event, e.Gone):
            self._drop(event.tasks)
        elif isinstance(event, e.Answered):
            for task in state.due.keys() & event.tasks:
                if event.busy:
                    state.due[task] = self.now + ANSWER_SECONDS
                else:
                    del state.due[task]
        elif isinstance(event, e.Exited):
            self._note_exit(event)
        elif isinstance(event, e.Quiet):
            state.quiet = state.quiet.difference(event.tasks).union(event.quiet)
        elif isinstance(event, e.Observed):
            state.facts[event.task] = event.facts
            if not state.connected and contact.are_connected(self.rules, state.facts):
                state.connected = True
                self.actions.append(e.NoteConnected())
        elif isinstance(event, e.Tick):
            state.output, state.ending = event.output, event.ending
            if event.copying and state.phase == "gathering":
                state.since = self.now
        else:
            self._judge(event)

    def _note_exit(self, event: e.Exited) -> None:
        ended = event.exit
        if ended.task in self.state.started:
            self.state.exits[ended.task], self.state.exit_times[ended.task] = ended, event.at
            if ended.fatal:
                self._end(e.Fail(f"{ended.task}: {ended.fatal.rstrip('.')}", ended.output))

    def _drop(self, tasks: e.Tasks) -> None:
        state = self.state
        state.present.difference_update(tasks)
        state.leaving.difference_update(tasks)
        state.prepared.difference_update(tasks)
        state.lost |= state.started.intersection(tasks)
        for task in tasks:
            state.due.pop(task, None)

    def _judge(self, event: e.Counted) -> None:
        """Fails the run if this restart is one too many."""
        (kind, reason, output), only, limit = event.asked.cause, event.asked.only, self.rules.backoff_limit
        if kind == "failure":
            if event.total > limit:
                return self._end(e.Fail(f"{reason}; no retry is left (backoffLimit is {limit})", output))
            return self.actions.append(e.Say(f"{reason}; retry {event.total} of {limit}"))
        if kind == "kill":
            # A script that is killed every time, with no new checkpoint, is probably the cause itself.
            before, kills = self.state.kills.get(only, (event.checkpoints, 0))
            kills = kills + 1 if before == event.checkpoints else 1
            self.state.kills[only] = event.checkpoints, kills
            if kills > max(limit, 1):
                return self._end(e.Fail(f"{reason}, {kills} times with no new checkpoint in between", output))
        if event.total > MAX_RESTARTS:
            return self._end(e.Fail(f"{reason}; gave up after {MAX_RESTARTS} restarts with no new checkpoint", output))
        self.actions.append(e.Say(f"{reason}; restarting {only or 'every task'} without spending a retry"))

    def advance(self, stalled: str) -> None:
        state = self.state
        if silent := tuple(sorted(task for task, deadline in state.due.items() if deadline <= self.now)):
            self.actions.append(e.Drop(silent))
            self._drop(silent)
        if state.phase != "over" and self.now >= self.rules.deadline:
            self._end(e.Fail(self.rules.out_of_time, state.output))
        if state.phase == "running" and stalled:
            self._suspect(RestartCause("failure", stalled, state.output))
        phase = None
        while phase != state.phase != "over" and not state.due and not self._awaits_count():
            phase = state.phase
            getattr(self, f"_{phase}")()

    def _awaits_count(self) -> bool:
        return any(isinstance(action, e.Count) for action in self.actions)

    def _enter(self, phase: str, ask: str = "") -> None:
        """With `ask`, the phase goes on once every launcher has carried that out, or has been dropped."""
        state = self.state
        state.phase, state.since, state.next_reminder = phase, self.now, -math.inf
        if ask:
            state.due = dict.fromkeys(sorted(state.present - state.leaving), self.now + ANSWER_SECONDS)
            self.actions.append(e.Ask(ask, tuple(state.due)))

    def _end(self, action: e.Succeed | e.Prune | e.Fail) -> None:
        self.state.phase = "over"
        self.actions.append(action)

    def _suspect(self, cause: RestartCause) -> None:
        self.state.cause = cause
        self._enter("suspecting")

    def _restart(self, cause: RestartCause) -> None:
        self.state.cause = cause
        self._enter("sparing")

    def _gathering(self) -> None:
        rules, state = self.rules, self.state
        names = [f"{task} (pod {rules.run}-{index(task)})" for task in state.missing(rules)]
        peers = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        if not names:
            state.prepared = set(rules.group)
            self._enter("preparing", "prepare")
        elif self.now - state.since >= rules.start_timeout:
            self._end(e.Fail(f"{peers} did not start within timeouts.start ({rules.start_timeout} s)"))
        elif self.now >= max(state.since + 5, state.next_reminder):
            state.next_reminder = self.now + 60
            self.actions.append(e.Say(f"waiting for {peers}"))

    def _preparing(self) -> None:
        state = self.state
        if state.prepared != set(self.rules.group) or state.leaving:
            return self._enter("gathering")
        state.after_loss_until, state.alone_since, state.warnings, state.failure = -math.inf, None, [], None
        self.actions.append(e.BeginAttempt())
        self._enter("running")

    def _running(self) -> None:
        rules, state = self.rules, self.state
        if self._replace_workers():
            return
        if verdict.lead_has_succeeded(rules, state):
            return self._enter("confirming", "report")  # a launcher that cannot answer may have been gone for a while
        if state.ending:
            return self._enter("settling", "settle")
        if verdict.loss(rules, state, leaving=False) and (loss := verdict.loss(rules, state, leaving=True)):
            return self._restart(loss)
        if failed := next((ended for ended in state.exits.values() if ended.status), None):
            return self._suspect(RestartCause.of(failed))
        for task in rules.group:
            if task in state.present and task not in state.started and task not in state.leaving:
                state.started.add(task)
                self.actions.append(e.Start(task))
        if not state.connected and contact.peers(rules):
            if contact.all_train(rules, state.facts):
                state.failure = e.Fail(contact.reason(rules), state.output)
                return self._enter("terminating", "terminate")
            if self.now >= state.next_reminder:
                state.next_reminder = self.now + min(max((self.now - state.since) / 10, 0.5), 30)
                self.actions.append(e.Tell("survey"))
        self._check_that_the_chief_has_workers()

    def _replace_workers(self) -> bool:
        """The others go on meanwhile. Workers that are lost together count once toward the bound on restarts."""
        state = self.state
        killed = {task for task, ended in state.exits.items() if ended.killed}
        for task in sorted(self.rules.replaceable & (state.lost | killed)):
            cause = RestartCause.loss(task) if task in state.lost else RestartCause.of(state.exits[task])
            self.actions.append(e.Count(cause, task, counted=self.now >= state.after_loss_until))
            state.after_loss_until = self.now + AFTER_LOSS_SECONDS
            state.forget(task)
        return self._awaits_count()

    def _check_that_the_chief_has_workers(self) -> None:
        rules, state = self.rules, self.state
        if not rules.replaceable or not rules.replaceable <= state.exits.keys():
            return
        alone = f"every worker has exited with status 0, while {rules.lead} goes on without them"
        limit = f"timeouts.finish ({rules.finish_timeout} s)"
        if state.alone_since is None:
            state.alone_since = self.now
            self.actions.append(e.Say(f"{alone}; it has {limit} to end"))
        if self.now - state.alone_since >= rules.finish_timeout:
            fix = "Workers must serve until the chief ends; a script that trains alone needs `strategy: independent`"
            self._end(e.Fail(f"{alone}, past {limit}. {fix}", state.output))

    def _settling(self) -> None:
        """No checkpoint is half written now."""
        if verdict.lead_has_succeeded(self.rules, self.state):
            return self._enter("confirming", "report")
        self.state.failure = self.state.ending
        self._enter("terminating", "interrupt")

    def _suspecting(self) -> None:
        if self.now - self.state.since >= SETTLE_SECONDS:
            self._enter("questioning", "report")

    def _questioning(self) -> None:
        rules, state = self.rules, self.state
        assert state.cause
        if self._replace_workers():
            return
        if loss := verdict.loss(rules, state, leaving=True):
            self._restart(loss)
        elif verdict.lead_has_succeeded(rules, state):
            self._enter("confirming", "report")
        else:
            self._restart(verdict.cause(rules, state, state.cause, self.now))

    def _sparing(self) -> None:
        """A restart would take away the last checkpoint of a run that is being stopped. A replacement shows that
        it is not.
        """
        state = self.state
        assert state.cause
        if not state.missing(self.rules) or self.now >= state.last_leaving + SIGTERM_LAG_SECONDS:
            self.actions.append(e.Count(state.cause))
            self._enter("counting")

    def _counting(self) -> None:
        """No process may outlive this: a new chief that found an old parameter server would leak its memory."""
        self._enter("stopping", "stop")

    def _stopping(self) -> None:
        for task in self.rules.group:
            self.state.forget(task)
        self._enter("gathering")

    def _confirming(self) -> None:
        if lost := verdict.lost_task(self.rules, self.state, leaving=True):
            return self._restart(lost)
        self.actions.append(e.Tell("finish"))
        self.state.finish_by = self.now + self.rules.finish_timeout
        self._enter("finishing")

    def _finishing(self) -> None:
        rules, state = self.rules, self.state
        has_failed = any(each.kind != verdict.CUT_OFF for each in verdict.after_lead(rules, state)[0])
        waiting = verdict.at_work(rules, state) and self.now < state.finish_by
        if has_failed or not waiting or verdict.failure_before_lead(rules, state):
            self._enter("rechecking", "report")

    def _rechecking(self) -> None:
        rules, state = self.rules, self.state
        counted, state.warnings = verdict.after_lead(rules, state)
        cause = verdict.failure_before_lead(rules, state) or next(iter(counted), None)
        if cause and cause.kind != verdict.CUT_OFF:
            return self._restart(cause)
        if cause and self.now < state.finish_by:  # a quiet task has woken up again
            return self._enter("finishing")
        if cause:
            fix = "Raise that, or set `successPolicy: Lead` if only the lead's work counts"
            state.failure = e.Fail(f"{cause.reason}. {fix}", state.output)
        self._enter("terminating", "terminate")

    def _terminating(self) -> None:
        self._enter("keeping", "keep")

    def _keeping(self) -> None:
        rules, state = self.rules, self.state
        if state.failure:
            return self._end(state.failure)
        # A task can end badly until it is terminated, and a lost pod may have had results in /tmp.
        late = [each for each in verdict.after_lead(rules, state)[0] if each.kind != verdict.CUT_OFF]
        if late or rules.lead in state.lost | state.leaving:
            return self._restart(late[0] if late else RestartCause.loss(rules.lead))
        if not state.connected and contact.peers(rules):
            if contact.had_to_connect(rules, state.facts):
                return self._end(e.Fail(contact.reason(rules), state.output))
            state.warnings.insert(0, f"T{contact.reason(rules)[1:]}.")
        self._end(e.Succeed(state.exits[rules.lead].output, tuple(state.warnings)))
