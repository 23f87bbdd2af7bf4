"""What the tasks' ends mean for an attempt. These functions only read the state."""

from __future__ import annotations

from ...strategies.base import role
from ..outcomes import RestartCause
from .state import Rules, State

# Reports cross a network, and a process that has failed takes a moment to exit. In doubt, it failed first.
TIE_SECONDS = 0.25
CUT_OFF = "cut off"  # a kind of cause that no retry can help


def lead_has_succeeded(rules: Rules, state: State) -> bool:
    return rules.lead in state.exits and state.exits[rules.lead].status == 0


def lost_task(rules: Rules, state: State, *, leaving: bool) -> RestartCause | None:
    """The loss of a task that the others need. It outweighs even the lead's status 0."""
    gone = state.lost | state.leaving if leaving else state.lost
    return next((RestartCause.loss(task) for task in sorted(gone - rules.replaceable)), None)


def loss(rules: Rules, state: State, *, leaving: bool) -> RestartCause | None:
    killed = (
        RestartCause.of(each) for each in state.exits.values() if each.killed and each.task not in rules.replaceable
    )
    return lost_task(rules, state, leaving=leaving) or next(killed, None)


def cause(rules: Rules, state: State, suspect: RestartCause, now: float) -> RestartCause:
    """Once every launcher has reported: TensorFlow exits 1 for a lost peer just as for a bug."""
    suspect = next(
        (RestartCause.of(each) for each in state.exits.values() if each.out_of_memory or each.status < 0), suspect
    )
    stalled_without_peer = state.missing(rules) and not state.exits
    if state.leaving or stalled_without_peer or now < state.after_loss_until:
        return RestartCause("loss", f"{suspect.reason}, after a worker was lost", suspect.output)
    return suspect


def failure_before_lead(rules: Rules, state: State) -> RestartCause | None:
    cutoff = state.exit_times[rules.lead] + TIE_SECONDS
    failed = [each for task, each in state.exits.items() if each.status and state.exit_times[task] <= cutoff]
    counted = [each for each in failed if not (each.killed and each.task in rules.replaceable)]
    return RestartCause.of(max(counted, key=lambda each: each.killed)) if counted else None


def at_work(rules: Rules, state: State) -> list[str]:
    done = {*state.exits, *state.quiet, *state.missing(rules), *state.lost}
    return [task for task in rules.group[1:] if role(task) != "ps" and task in state.started and task not in done]


def after_lead(rules: Rules, state: State) -> tuple[list[RestartCause], list[str]]:
    """The other tasks' bad ends: those that count against the attempt, the likeliest cause first, and the warnings."""
    counted, warnings, busy = [], [], at_work(rules, state)
    for task in rules.group[1:]:
        ended = state.exits.get(task)
        serves = role(task) == "ps" or (task in rules.replaceable and rules.success_policy != "AllWorkers")
        if task in busy:
            limit = f"timeouts.finish ({rules.finish_timeout} s)"
            found = RestartCause(CUT_OFF, f"{task} was still at work, and was stopped at {limit}")
        elif ended and ended.status:
            found = RestartCause.of(ended)
        elif not serves and task in state.lost | state.leaving:
            found = RestartCause.loss(task)
        elif not serves and task in state.quiet and not ended and rules.success_policy == "Lead":
            found = RestartCause("failure", f"{task} had gone quiet, and was stopped")
        else:
            continue
        found = found._replace(reason=f"{found.reason} after {rules.lead} had finished")
        if rules.success_policy == "Lead":
            warnings.append(f"{found.reason}, so its work may be incomplete.")
        elif role(task) != "ps" and not (serves and found.kind == "kill"):
            counted.append(found)
    return sorted(counted, key=lambda each: (each.kind == CUT_OFF, each.kind == "failure")), warnings
