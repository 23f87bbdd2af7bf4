"""A run that starts from a copy of another's checkpoints, as the launcher makes it for `resumeFrom`."""

import shutil
from functools import partial

import pytest

from tests import environments
from tests.agent.keras_fit.workers import BOTH, SCRIPTS, Attempt
from tests.support import REPOSITORY

pytestmark = pytest.mark.slow


def run(root, *arguments, after=None, name="later", workers=1, environment="default"):
    if after:
        shutil.copytree(after.run.path / "checkpoints", root / name / "checkpoints")
    python = environments.python(environment)
    return Attempt(root, python, SCRIPTS / "continued.py", *arguments, workers=workers, run=name)


@BOTH
def test_it_uses_a_new_rate_and_refuses_other_words_or_no_training(tmp_path, environment):
    earlier = run(tmp_path, name="earlier", environment=environment)
    later = partial(run, tmp_path, after=earlier, environment=environment)
    for result in later("epochs=3", "rate=0.4", workers=2).results:
        assert result["rates"] == [[2, 0.4], [0, 0.2]]
        assert result["first"] == {"weights": earlier.results[0]["weights"], "iterations": 4}
    for name, arguments, words in (
        ("same", [], "every fit had already finished in that run, so this one has trained nothing"),
        ("words", ["epochs=3", "text=a,b,c,d"], "had another vocabulary in earlier"),
    ):
        refused = later(*arguments, name=name)
        assert (refused.statuses, words in refused.fatal) == ([1], True), name
        assert not (refused.run.path / "model").exists()


def test_it_goes_on_with_what_the_script_has_not_changed(tmp_path):
    earlier = run(tmp_path, name="earlier")
    for optimizer, iterations in (("Adam", 4), ("Adagrad", 0)):
        (result,) = run(tmp_path, "epochs=3", f"optimizer={optimizer}", after=earlier, name=optimizer).results
        assert result["rates"] == [[2, 0.025], [0, 0.0125]]
        assert result["first"] == {"weights": earlier.results[0]["weights"], "iterations": iterations}
    assert (
        "has trained fit 1 for 2 epochs, and this script asks for 1" in run(tmp_path, "epochs=1", after=earlier).fatal
    )


def test_it_may_complete_a_run_that_failed_after_its_training_but_only_once(tmp_path):
    earlier = run(tmp_path, "crash=1", name="earlier")
    later = run(tmp_path, after=earlier)
    assert (earlier.statuses, later.results[0]["rates"]) == ([3], [])
    assert (later.run.path / "model/saved_model.pb").exists()
    assert "has trained nothing" in run(tmp_path, after=later, name="again").fatal


def test_it_goes_on_from_checkpoints_of_format_1_with_the_scripts_rate(tmp_path):
    """The fixture is another run's, which was killed in epoch 8 of its second fit."""
    shutil.copytree(REPOSITORY / "tests/fixtures/keras-822ed6d", tmp_path / "later")
    later = Attempt(tmp_path, environments.python("default"), SCRIPTS / "fine_tune.py", workers=1, run="later")
    assert later.results[0]["started"] == ["2:8", "2:9"]
    assert "the learning rate is the script's: 0.001" in later.logs[0]
