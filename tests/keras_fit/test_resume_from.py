"""A run that starts from a copy of another's checkpoints, as the launcher makes it for `resumeFrom`."""

import shutil

import pytest

from tests import environments
from tests.keras_fit.workers import SCRIPTS, Attempt

pytestmark = pytest.mark.slow


def run(root, *arguments, after=None, name="later", workers=1):
    if after:
        shutil.copytree(after.run.path / "checkpoints", root / name / "checkpoints")
    python = environments.python("default")
    return Attempt(root, python, SCRIPTS / "continued.py", *arguments, workers=workers, run=name)


def test_it_trains_the_epochs_that_it_adds_with_what_it_changes(tmp_path):
    earlier = run(tmp_path, name="earlier")
    trained = {"weights": earlier.results[0]["weights"], "iterations": 4}
    for name, arguments, rate, first in (
        ("longer", [], 0.025, trained),
        ("faster", ["rate=0.4"], 0.4, trained),
        ("other", ["optimizer=Adagrad"], 0.025, trained | {"iterations": 0}),
    ):
        result = run(
            tmp_path, "epochs=3", *arguments, after=earlier, name=name, workers=1 + (name == "faster")
        ).results[0]
        assert (result["rates"], result["first"]) == ([[2, rate], [0, rate / 2]], first), name

    for name, arguments, words in (
        ("same", ["rate=0.4"], "every fit had already finished in that run, so this one has trained nothing"),
        ("shorter", ["epochs=1"], "earlier has trained fit 1 for 2 epochs, and this script asks for 1"),
        ("words", ["epochs=3", "text=a,b,c,d"], "had another vocabulary in earlier"),
    ):
        refused = run(tmp_path, *arguments, after=earlier, name=name)
        assert (refused.statuses, words in refused.fatal) == ([1], True), name
        assert not (refused.run.path / "model").exists()


def test_it_may_complete_a_run_that_failed_after_its_training_but_only_once(tmp_path):
    earlier = run(tmp_path, "crash=1", name="earlier")
    later = run(tmp_path, after=earlier)
    assert (earlier.statuses, later.results[0]["rates"]) == ([3], [])
    assert (later.run.path / "model/saved_model.pb").exists()
    assert "has trained nothing" in run(tmp_path, after=later, name="again").fatal
