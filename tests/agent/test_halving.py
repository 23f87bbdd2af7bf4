"""Which trials are pruned, and what a sweep has spent, with no process or clock."""

import json
import math
import random

import optuna
import pytest

from tests.support import REPOSITORY
from tfeks.agent.coordinator import halving
from tfeks.agent.record import Sweep
from tfeks.agent.volume import spending, sweeps
from tfeks.agent.volume.curves import add_rows
from tfeks.agent.volume.spending import Span

# Three sweeps of 27 trials of benchmarks/sweep_model.py, each trained for 27 epochs.
RECORDED = json.loads((REPOSITORY / "tests/fixtures/sweeps/curves.json").read_text())
optuna.logging.set_verbosity("ERROR")


class Search:
    def __init__(self, metric=None, mode=None):
        self.sweep, self.entries, self.curves = Sweep("s", ["x"], metric, mode, True), {}, {}

    def report(self, run, **row):
        add_rows(self.curves.setdefault(run, {}), [row])
        return halving.judge(self.sweep, run, self.curves[run], self.entries)

    def train(self, run, rows):
        """The number of the row after which it is pruned; None if it ends."""
        for number, row in enumerate(rows, 1):
            if self.report(run, **row):
                return number
        self.entries[run].rule = self.sweep.rule
        self.warning = halving.finish(self.sweep, run, self.curves[run], self.entries)
        return None


def epochs(count, **values):
    return [{"epoch": epoch, **values} for epoch in range(count)]


@pytest.mark.parametrize("at_once", [1, 4, 27])
@pytest.mark.parametrize(("metric", "direction"), [("val_accuracy", "maximize"), ("val_loss", "minimize")])
@pytest.mark.parametrize("sweep", range(len(RECORDED)))
def test_on_recorded_curves_every_decision_is_optunas(sweep, metric, direction, at_once):
    curves, chance = [trial[metric] for trial in RECORDED[sweep]], random.Random(sweep)
    curves[5][1:], curves[9] = [math.nan] * 26, curves[8]  # a trial that diverges, and a tie
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=2, reduction_factor=3)
    study, ours = optuna.create_study(direction=direction, pruner=pruner), Search(metric)
    queued, live, ends = list(range(27)), {}, []
    while queued or live:
        while queued and len(live) < at_once:
            live[queued.pop(0)] = [study.ask(), 0]
        trial, epoch = live[number := chance.choice(list(live))]
        live[number][1] = epoch = epoch + 1
        trial.report(value := curves[number][epoch - 1], epoch)
        ours.report(str(number), epoch=epoch, **{metric: value})
        pruned = trial.should_prune()
        assert bool(ours.entries[str(number)].behind) == pruned, (number, epoch)
        if pruned or epoch == 27:
            study.tell(trial, None if pruned else value, state=optuna.trial.TrialState(2 if pruned else 1))
            ends.append(epoch)
            del live[number]
    assert {2, 27} < set(ends)


def test_a_trial_is_not_pruned_at_what_may_be_its_last_epoch_but_as_soon_as_any_goes_on():
    search = Search()
    assert search.train("best", epochs(6, val_loss=1)) is None
    assert search.train("late", [*epochs(5, val_loss=1), {"epoch": 5, "val_loss": 2}]) is None
    assert search.train("longer", [*epochs(5, val_loss=1), *({"epoch": n, "val_loss": 2} for n in (5, 6, 7))]) == 7


def test_a_restart_neither_counts_twice_nor_gets_a_second_chance():
    search = Search()
    search.train("first", epochs(27, val_loss=1))
    assert search.train("again", [*epochs(4, val_loss=1), *epochs(5, val_loss=2)]) is None
    assert search.entries["again"].rungs == [1]
    assert search.report("again", epoch=5, val_loss=2)
    search.curves.clear()
    assert search.report("again", epoch=0, val_loss=0)


def test_the_noise_of_a_loss_at_each_step_prunes_nothing_while_a_validation_may_come():
    def rows(noise, score):
        for step in range(1, 801):
            yield {"step": step, "loss": noise} | ({"val_loss": score} if step % 100 == 0 else {})

    search = Search()
    pairs = zip(rows(1, 0.9), rows(2, 0.1), strict=True)
    verdicts = [(search.report("lucky", **lucky), search.report("good", **good)) for lucky, good in pairs]
    assert not any(map(any, verdicts))
    assert search.train("bad", rows(0, 0.5)) == 200


def test_a_script_that_reports_each_step_is_first_judged_after_a_hundredth_of_them():
    search = Search()
    assert search.train("first", ({"step": step, "loss": 1} for step in range(2000))) is None
    assert search.train("worse", ({"step": step, "loss": 2} for step in range(2000))) == 54


def test_a_figure_that_comes_only_at_the_end_is_not_what_prunes():
    search = Search()
    search.train("first", [*epochs(9, loss=1), {"eval_accuracy": 0.9}])
    assert search.train("worse", epochs(9, loss=2)) == 2


@pytest.mark.parametrize(("mode", "pruned"), [(None, None), ("max", None), ("min", 2)])
def test_the_mode_overrules_the_name(mode, pruned):
    search = Search("score", mode)
    search.train("first", epochs(9, score=1))
    assert search.train("higher", epochs(9, score=2)) == pruned


def test_later_trials_are_refused_only_while_none_has_ever_reported_the_metric():
    search = Search("score")
    search.train("first", epochs(3, scor=1))
    assert halving.refusal(search.sweep, search.entries).endswith("one of: scor")
    assert halving.refusal(search.sweep._replace(metric="scor"), search.entries) == ""
    search.train("one epoch", epochs(1, score=1))
    assert ("only once" in search.warning, halving.refusal(search.sweep, search.entries)) == (True, "")


def span(began_minutes, ended_minutes, nodes=1.0, most=4):
    return Span(began_minutes * 60, ended_minutes * 60, nodes, most, 60)  # a dollar for each minute of a node


@pytest.mark.parametrize(
    ("spans", "dollars"),
    [
        ({"a": [span(0, 10)]}, 25),
        ({"a": [span(0, 10)], "b": [span(100, 110)]}, 50),  # added later, on a node that had to boot again
        ({"a": [span(0, 10), span(12, 20)]}, 35),  # evicted
        ({run: [span(10 * n, 10 * n + 10, most=1)] for n, run in enumerate("abc")}, 45),
        ({run: [span(0, 10, nodes=0.25)] for run in "abcd"}, 25),
        ({"a": [span(0, 100, nodes=0.25)]}, 115),
        # Two nodes were filled, and each may have kept one of the two long trials.
        ({run: [span(0, 100 if run in "ah" else 10, nodes=0.25)] for run in "abcdefgh"}, 230),
    ],
)
def test_the_account_has_every_node_that_may_have_billed(spans, dollars):
    assert spending.usd(spans) == pytest.approx(dollars)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 2, "trials": {}}', b'{"format": 1, "trials": {"a": 1}}'])
def test_a_damaged_file_does_not_pass_for_an_unspent_budget(content):
    with pytest.raises(sweeps.Damaged, match="remove the file"):
        sweeps.parse(content, "file")
