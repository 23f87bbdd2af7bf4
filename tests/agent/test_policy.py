"""The coordinator's decisions, with no process, socket or clock."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfeks.agent.coordinator import contact
from tfeks.agent.coordinator import events as e
from tfeks.agent.coordinator.policy import ANSWER_SECONDS, MAX_RESTARTS, decide
from tfeks.agent.coordinator.state import Rules, State
from tfeks.agent.outcomes import Exit

LEAD, OTHER, CHIEF, SERVER, EVALUATOR = "worker-0", "worker-1", "chief-0", "ps-0", "evaluator-0"
PAIR, SERVED, EVALUATED = [(LEAD,), (OTHER,)], [(CHIEF, LEAD), (OTHER,), (SERVER,)], [(LEAD, EVALUATOR)]


class Run:
    """Plays the launchers and run.json. A step is seconds that pass, or a method's name with its arguments."""

    def __init__(self, launchers=PAIR, *, answers=True, policy=None, retries=1, must_connect=False):
        group = tuple(task for tasks in launchers for task in tasks)
        serving = frozenset(task for task in group if CHIEF in group and task.startswith("worker"))
        ports = {task: 2000 + number for number, task in enumerate(group)}
        self.rules = Rules("r", group, serving, policy, retries, 100, 60, 10**4, "late", ports, False, must_connect, "")
        self.launchers, self.answers, self.now, self.state = launchers, answers, 0, State(0)
        self.actions, self.asked, self.failures, self.restarts, self.checkpoints = [], set(), 0, 0, 0
        self.alive, self.started, self.statuses = set(), set(), {}

    def deliver(self, event):
        before = self.state.copy()
        state, actions = decide(self.rules, self.state, event, self.now)
        assert self.state == before and (state, actions) == decide(self.rules, before, event, self.now)
        self.state = state
        for action in actions:
            if self.verdict:
                break
            self.actions.append(action)
            self.carry_out(action)
        while self.answers and self.asked:
            self.answer(min(self.asked))

    def carry_out(self, action):
        if isinstance(action, e.Count):
            self.failures += action.cause.kind == "failure"
            self.restarts += action.cause.kind != "failure" and action.counted
            total = self.failures if action.cause.kind == "failure" else self.restarts
            self.started -= {action.only}
            self.deliver(e.Counted(action, total, self.checkpoints))
        elif isinstance(action, e.Ask):
            self.asked, self.order = set(action.tasks), action.order
        elif isinstance(action, e.Drop):
            self.vanish(action.tasks)
        elif isinstance(action, e.BeginAttempt):
            assert not self.started and self.alive == set(self.rules.group)  # no process of two attempts at once
            self.statuses = {}
        elif isinstance(action, e.Start):
            assert action.task in self.alive - self.started
            self.started.add(action.task)
            self.statuses.pop(action.task, None)

    def of(self, task):
        return next(tasks for tasks in self.launchers if task in tasks)

    def vanish(self, tasks):
        for each in (self.alive, self.started, self.asked):
            each.difference_update(tasks)

    def join(self, task):
        if task not in self.alive:
            self.alive.update(self.of(task))
            self.deliver(e.Joined(self.of(task)))

    def answer(self, task):
        if task in self.asked:
            self.asked.difference_update(self.of(task))
            self.started.difference_update(self.of(task) if self.order == "stop" else ())
            self.deliver(e.Answered(self.of(task)))

    def exit(self, task, status=0, age=0, **fields):
        if task in self.started and task not in self.statuses:
            self.statuses[task] = status
            self.deliver(e.Exited(Exit(task, status, **fields), self.now - age))

    def oom(self, task):
        self.exit(task, -9, out_of_memory=True)

    def fatal(self, task):
        self.exit(task, 1, fatal="no use")

    def leave(self, task):
        if task in self.alive:
            self.deliver(e.Leaving(self.of(task)))

    def lose(self, task):
        if task in self.alive:
            self.vanish(self.of(task))
            self.deliver(e.Gone(self.of(task)))

    def quiet(self, task):
        if task in self.started and self.state.phase == "finishing":
            self.deliver(e.Quiet((task,), (task,)))

    def facts(self, task, *facts):
        if task in self.started:
            self.deliver(e.Observed(task, frozenset(facts)))

    def stall(self):
        self.deliver(e.Tick("", "stalled"))

    def freeze(self):
        self.answers = False

    def play(self, *steps):
        for step in steps:
            if isinstance(step, tuple):
                getattr(self, step[0])(*step[1:])
            else:
                self.now += step
                self.deliver(e.Tick())
        return self

    def start(self):
        return self.play(*(("join", tasks[0]) for tasks in self.launchers))

    @property
    def verdict(self):
        return next((each for each in self.actions[-1:] if isinstance(each, e.Succeed | e.Prune | e.Fail)), None)

    @property
    def summary(self):
        """Each restart's kind and reason, then the verdict."""
        found = [f"{each.cause.kind}: {each.cause.reason}" for each in self.actions if isinstance(each, e.Count)]
        if isinstance(self.verdict, e.Succeed):
            return [
                *found,
                " ".join(["succeeded", *(each for each in self.verdict.warnings if "connected" not in each)]),
            ]
        return [*found, *([f"failed: {self.verdict.reason}"] if self.verdict else [])]


DONE = ("exit", LEAD)
CASES = {
    "both finish": ({}, [DONE, 5, ("exit", OTHER)], ["succeeded"]),
    "a bug": ({}, [("exit", OTHER, 1), 1], ["failure: worker-1 exited with status 1"]),
    "all fail at once": ({}, [("exit", LEAD, 1), ("exit", OTHER, 1), 1], ["failure: worker-0"]),
    "no retry is left": ({"retries": 0}, [("exit", LEAD, 1), 1], ["failure", "failed: worker-0 exited"]),
    "a failure that reports before its cause": ({}, [("exit", LEAD, 1), 0.2, ("lose", OTHER), 1], ["loss: worker-1"]),
    "a failure beside a leaving pod": ({}, [("leave", OTHER), ("exit", LEAD, 1), 1, 5], ["loss: worker-1"]),
    "memory is the cause": ({}, [("exit", LEAD, 1), ("oom", OTHER), 1], ["failure: worker-1 ran out of memory"]),
    "a launcher that does not answer": ({}, [("freeze",), ("exit", LEAD, 1), 1, ("answer", LEAD), 31], ["loss"]),
    "a stop gets time to arrive": ({}, [("leave", OTHER), ("lose", OTHER), 4], []),
    "but not for ever": ({}, [("leave", OTHER), ("lose", OTHER), 5], ["loss: worker-1"]),
    "nor once it is replaced": ({}, [("leave", OTHER), ("lose", OTHER), ("join", OTHER)], ["loss: worker-1"]),
    "killed twice": ({}, [("exit", LEAD, -9)] * 2, ["kill", "kill", "failed: worker-0 was killed by SIGKILL, 2 times"]),
    "a stall": ({}, [("stall",), 1], ["failure: stalled"]),
    "the deadline": ({}, [10**4], ["failed: late"]),
    "no retry can help": ({}, [("fatal", OTHER)], ["failed: worker-1: no use"]),
    "a peer never comes back": ({}, [("lose", OTHER), 100], ["loss", "failed: worker-1 (pod r-1) did not start"]),
    "status 0 beside a leaving pod": ({}, [("leave", OTHER), DONE, 5], ["loss: worker-1"]),
    "a failure reported after the lead's exit": (
        {"policy": "Lead"},
        [DONE, 2, ("exit", OTHER, 1, 2)],
        ["failure: worker-1 exited with status 1"],
    ),
    "a late failure": ({}, [DONE, 2, ("exit", OTHER, 3)], ["failure: worker-1 exited with status 3 after"]),
    "a late loss": ({}, [DONE, 2, ("lose", OTHER)], ["loss: worker-1 was lost with its pod after"]),
    "cut off at work": ({}, [DONE, 60], ["failed: worker-1 was still at work"]),
    "cut off under Lead": ({"policy": "Lead"}, [DONE, 60], ["succeeded worker-1 was still at work"]),
    "a late failure under Lead": ({"policy": "Lead"}, [DONE, 2, ("exit", OTHER, 3)], ["succeeded worker-1 exited"]),
    "lost while its files are kept": (
        {},
        [
            ("exit", OTHER),
            ("freeze",),
            DONE,
            *[("answer", LEAD), ("answer", OTHER)] * 3,
            ("lose", OTHER),
            ("answer", LEAD),
        ],
        ["loss: worker-1"],
    ),
    "a waiting evaluator": ({"launchers": EVALUATED}, [DONE, ("quiet", EVALUATOR)], ["succeeded"]),
    "a failing evaluator": ({"launchers": EVALUATED}, [DONE, 1, ("exit", EVALUATOR, 1)], ["failure: evaluator-0"]),
    "servers are stopped": ({"launchers": SERVED}, [("exit", CHIEF), ("quiet", LEAD), ("lose", OTHER)], ["succeeded"]),
    "a server is lost": ({"launchers": SERVED}, [("lose", SERVER)], ["loss: ps-0"]),
    "the chief fails for a lost worker": (
        {"launchers": SERVED},
        [("lose", OTHER), 3, ("exit", CHIEF, 1), 1],
        ["loss: worker-1", "loss: chief-0 exited with status 1, after a worker was lost"],
    ),
    "a chief without workers": (
        {"launchers": SERVED},
        [("exit", LEAD), ("exit", OTHER), 60],
        ["failed: every worker has exited"],
    ),
    "all train alone": ({}, [("facts", LEAD, "trains"), ("facts", OTHER, "trains")], ["failed: the tasks never"]),
    "one trains while the other waits": ({}, [("facts", LEAD, "framework", "trains"), 500], []),
    "alone to the end": ({}, [("facts", OTHER, "framework"), ("exit", OTHER), DONE], ["failed: the tasks never"]),
    "keras was never set up": ({"must_connect": True}, [("exit", OTHER), DONE], ["failed: the tasks never"]),
    "connected in an earlier attempt": (
        {},
        [("facts", LEAD, "joined"), ("exit", LEAD, -9), ("facts", LEAD, "framework"), ("exit", OTHER), DONE],
        ["kill", "succeeded"],
    ),
}


@pytest.mark.parametrize(("options", "steps", "expected"), CASES.values(), ids=CASES)
def test_what_each_course_of_events_leads_to(options, steps, expected):
    found = Run(**options).start().play(*steps).summary
    assert [
        text[: len(start)] if start != "succeeded" else text for text, start in zip(found, expected, strict=False)
    ] == expected
    assert len(found) == len(expected)


def test_a_worker_that_serves_restarts_alone_and_those_lost_together_count_once():
    run = Run(SERVED).start().play(("exit", LEAD, -9), ("lose", OTHER), ("join", OTHER), 1)
    started = [each.task for each in run.actions if isinstance(each, e.Start)]
    assert (started, run.restarts) == ([CHIEF, LEAD, OTHER, SERVER, LEAD, OTHER], 1)


@pytest.mark.parametrize(
    ("meanwhile", "verdict"),
    [
        ([], e.Prune),
        ([("exit", OTHER, 1)], e.Prune),
        ([("lose", OTHER)], e.Prune),
        ([("exit", LEAD), ("exit", OTHER)], e.Succeed),
    ],
)
def test_pruning_spends_no_retry_and_spares_a_run_that_ends_while_it_saves(meanwhile, verdict):
    run = Run().start().play(("facts", OTHER, "joined"), ("freeze",))
    run.deliver(e.Tick(ending=e.Prune("behind")))
    run.play(*meanwhile).answers = True
    run.deliver(e.Tick(ending=e.Prune("behind")))
    orders = [each.order for each in run.actions if isinstance(each, e.Ask)]
    assert (type(run.verdict), run.failures, run.restarts) == (verdict, 0, 0)
    assert (orders[1:] == ["settle", "interrupt", "keep"]) == (verdict is e.Prune)


def test_restarts_after_losses_are_bounded():
    run = Run().start().play(*[("lose", OTHER), ("join", OTHER)] * MAX_RESTARTS)
    assert not run.verdict
    assert "gave up after" in run.play(("lose", OTHER)).verdict.reason


def test_a_launcher_that_says_it_is_busy_is_waited_for():
    run = Run(answers=False).start().play(("answer", LEAD))
    for _ in range(3):
        run.play(ANSWER_SECONDS - 1).deliver(e.Answered((OTHER,), busy=True))
    assert run.play(("answer", OTHER)).started == {LEAD, OTHER}


@pytest.mark.parametrize(
    ("first", "second", "connected"),
    [
        ([], ["joined"], True),
        (["rank first"], ["rank later"], True),
        (["rank first", "rank later"], ["rank first", "rank later"], False),
        ([], ["dials 2000"], True),
        (["listens 7"], ["dials 7"], True),
        (["listens 7", "dials-here 7"], ["listens 7", "dials-here 7"], False),
        (["dials 443"], ["dials 443"], False),
        (["holds a b False"], ["holds b a True"], True),
        (["holds a b False"], ["holds b a False"], False),
    ],
)
def test_what_counts_as_a_connection(first, second, connected):
    assert contact.are_connected(Run().rules, {LEAD: frozenset(first), OTHER: frozenset(second)}) == connected


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.sampled_from([PAIR, SERVED, EVALUATED]), st.sampled_from([None, "Lead", "AllWorkers"]), st.randoms())
def test_whatever_the_order_of_events_a_success_is_true_and_there_is_a_verdict(launchers, policy, chance):
    run = Run(launchers, answers=False, policy=policy, retries=2)
    kinds = ["join"] * 4 + ["answer"] * 12 + ["exit"] * 4 + ["quiet"] * 2 + ["time"] * 2 + ["fail", "leave", "lose"]
    for _ in range(chance.randint(0, 80)):
        kind, task = chance.choice(kinds), chance.choice(run.rules.group)
        if kind == "time":
            run.play(chance.choice([0.1, 1, 20]))
        elif not run.verdict and not (kind == "quiet" and policy == "AllWorkers"):
            run.play(("exit", task, chance.choice([1, -9])) if kind == "fail" else (kind, task))
    run.answers = True
    run.play(*[31] * 3, 10**4)

    assert run.verdict and run.failures <= 3
    if isinstance(run.verdict, e.Succeed):
        assert run.statuses[run.rules.lead] == 0
        needed = [task for task in run.rules.group if task != SERVER and task not in run.rules.replaceable]
        for task in needed if policy != "Lead" else ():
            assert task in run.alive
            assert run.statuses.get(task) == 0 or (task not in run.statuses and task in run.state.quiet)


@pytest.mark.parametrize("copying", [False, True])
def test_a_pod_that_gets_on_with_its_data_is_waited_for(copying):
    run = Run()
    for _ in range(5):
        run.now += 60
        run.deliver(e.Tick(copying=copying))
    assert any(isinstance(action, e.Fail) for action in run.actions) != copying
