"""What the trials of a sweep share, and what they are ranked by."""

import json

import pytest

from tests import environments
from tests.agent.keras_fit.workers import SCRIPTS, Attempt
from tfeks.agent.volume import metrics

pytestmark = pytest.mark.slow


def test_trials_share_their_split_but_not_their_weights_and_evaluate_describes_the_saved_model(tmp_path):
    python, script = environments.python("default"), SCRIPTS / "trial.py"
    trials = [Attempt(tmp_path, python, script, n, workers=1, run=str(n), env={"TFEKS_SWEEP_ID": "s"}) for n in (1, 2)]
    (first,), (second,), (plain,) = (
        each.results for each in (*trials, Attempt(tmp_path, python, script, 1, workers=0))
    )
    assert (first["split"], first["seeded"]) == (second["split"], plain["seeded"])
    assert first["start"] != second["start"]
    run = trials[0].run
    assert [row["epoch"] for row in run.metrics] == [1, 2]
    assert metrics.latest(run.path / "metrics.jsonl")["eval_loss"] == pytest.approx(first["evaluated"])
    assert json.loads(run.text(".keras/epochs.json")) == [2, 2]
