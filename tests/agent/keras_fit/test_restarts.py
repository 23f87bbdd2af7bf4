"""A restart changes nothing. KERAS_KILLS=20 tries that many runs, each with one kill at a random batch."""

import csv
import os
import random
import shutil
import signal

import pytest

from tests import environments
from tests.agent.keras_fit.workers import BOTH, SCRIPTS, SERVE, Attempt, assert_same, close_to
from tests.support import REPOSITORY
from tests.tools import call

pytestmark = pytest.mark.slow
RESTLESS, BATCHES = SCRIPTS / "restless.py", 48


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERAS_KILLS", 1))))
def test_kill_at_a_random_batch_changes_nothing(tmp_path, seed):
    choose, python = random.Random(seed), environments.python(("tensorflow-newest", "default")[seed % 2])
    workers, batch = 2 if seed % 3 else 1, choose.randint(1, BATCHES)
    expected = Attempt(tmp_path / "calm", python, RESTLESS, workers=workers).results[0]
    killed = Attempt(tmp_path, python, RESTLESS, "SIGKILL", choose.randrange(workers), batch, workers=workers)
    assert -signal.SIGKILL in killed.statuses
    for result in Attempt(tmp_path, python, RESTLESS, workers=workers).results:
        assert_same(result, expected, workers)
    assert len((killed.run.path / "batches").read_text().split()) <= BATCHES + 4


@BOTH
def test_after_sigterm_to_any_worker_no_batch_is_trained_twice(tmp_path, environment):
    python = environments.python(environment)
    expected = Attempt(tmp_path / "calm", python, RESTLESS).results[0]
    for worker, moment in ((0, 6), (1, 16.5), (0, 19), (1, 43)) if environment == "default" else ((1, 8.5), (0, 32)):
        assert Attempt(tmp_path, python, RESTLESS, "SIGTERM", worker, moment).statuses[worker] == -signal.SIGTERM
    last = Attempt(tmp_path, python, RESTLESS)
    for result in last.results:
        assert_same(result, expected, 2)
    assert (last.run.path / "batches").read_text().split() == [str(n + 1) for n in range(BATCHES)]
    assert [line["step"] for line in last.run.metrics if "saved" not in line] == list(range(4, BATCHES + 1, 4))


@BOTH
def test_trial_never_gets_the_checkpoint_of_one_that_the_script_has_skipped(tmp_path, environment):
    python, script = environments.python(environment), SCRIPTS / "search.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, workers=0).results
    (skipped,) = Attempt(tmp_path, python, script, 0, workers=1).results
    later = Attempt(tmp_path, python, script, 1, workers=1)
    assert later.results == [close_to(plain)]
    assert [name for name in plain if skipped[name] == close_to(plain[name])] == []
    assert "checkpoint 7 is of one that differs in its data" in later.logs[0]
    assert [line["fit"] for line in later.run.metrics] == [1 + n // 2 for n in range(4 * len(plain))]


def test_killed_in_each_of_two_fits_it_ends_as_an_undisturbed_process_does(tmp_path):
    python, script = environments.python("tensorflow-newest"), SCRIPTS / "fine_tune.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, workers=0).results
    for kill in ("1:3", "2:8"):
        assert Attempt(tmp_path, python, script, kill).statuses[0] == -9
    last = Attempt(tmp_path, python, script)
    for result in last.results:
        assert result["started"] == ["2:8", "2:9"]
        assert result["figures"] == last.results[0]["figures"] == close_to(plain["figures"])

    run = last.run
    assert [(line["fit"], line["epoch"]) for line in run.metrics] == [(1 + (n > 6), n) for n in range(1, 11)]
    for path, epochs in ((run.path / "first.csv", range(6)), (last.folders[0] / "second.csv", range(6, 10))):
        assert [int(row["epoch"]) for row in csv.DictReader(path.read_text().splitlines())] == list(epochs)
    outputs, steps = call(python, "-c", SERVE, run.path / "model", run.path / "tensorboard").splitlines()
    assert list(map(float, outputs.split())) == close_to([plain["ones"]] * 2)
    assert list(map(int, steps.split())) == [line["step"] for line in run.metrics] == [*range(5, 31, 5), 34, 38, 42, 46]


def test_checkpoints_of_format_1_resume(tmp_path):
    """The fixture is what release 822ed6d left when this script was killed at 2:8."""
    python, script = environments.python("default"), SCRIPTS / "fine_tune.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, workers=0).results
    shutil.copytree(REPOSITORY / "tests/fixtures/keras-822ed6d", tmp_path / "run")
    for result in Attempt(tmp_path, python, script).results:
        assert result["started"] == ["2:8", "2:9"]
        assert result["figures"] == close_to(plain["figures"])
