"""What cannot be distributed ends the run with a message, instead of training twice."""

import json
import sys

import pytest

from tests import environments
from tests.agent.keras_fit.workers import BOTH, SCRIPTS, Attempt

WAYS_ON = "Use one worker with one GPU, or set `exact: false`"


@pytest.mark.slow
@BOTH
def test_work_that_would_not_make_one_model_is_refused(tmp_path, environment):
    attempt = Attempt(tmp_path, environments.python(environment), SCRIPTS / "refused.py")
    messages = json.loads((attempt.folders[0] / "result.json").read_text())
    by_the_check = {
        "by hand": "the variable by_hand/dense/kernel in ByHand.train_step gives another result",
        "rows mix": "the layer centre (Centre) gives",
        "rows mix in 16 bits": "the layer centre (Centre) gives",
        "added loss": "the loss or figure from extreme (Extreme)",
        "mean of added rows": "the loss in MeanOfLosses.train_step",
        "moving average": "the variable sequential/average/level",
        "evaluate": "the layer scale (OnlyInValidation) gives",
        "graph only": "train_step cannot be checked",
        "new moments": "(BatchNormalization) gives",
        "new apply": "the variable sequential/dense/kernel",
        "new reduction": "the loss in Sequential.train_step",
        "new tape": "the gradient of sequential/dense/kernel",
        "dense": "the gradient of sequential/embedding/embeddings",
    }
    others = {
        "own loop": "applies gradients outside model.fit",
        "train_on_batch": "applies gradients outside model.fit",
        "own strategy": "creates its own MirroredStrategy",
        "backup": "Remove the BackupAndRestore",
        "later": "weights differ at the end of an epoch",
        "other model": "built different models",
        "other path": "worker 0 reached fit and worker 1 reached evaluate",
        "stateful": "The layer rnn is stateful",
        "vocabulary": "The layer words has another vocabulary on worker 1",
        "vocabulary outside": "The layer words has another vocabulary on worker 1",
        "bins": "The layer bins has another vocabulary on worker 1",
        "fixed rows": "fails when the batch is divided",
        "uneven": "its parts differ in their first dimension",
        "script error": "the script's own",
    }
    assert messages.keys() == {*by_the_check, *others}
    for case, words in (by_the_check | others).items():
        assert words in messages[case], case
        assert (WAYS_ON in messages[case]) == (case in by_the_check), case
    assert 1 in attempt.statuses
    assert "weights differ at the end of the script" in attempt.fatal
    assert not (attempt.run.path / "model").exists()


def stand_in(module, source):
    """A script that imports a module with this source, which is far quicker than installing the real one."""
    return (
        f"open('{module}.py', 'w').write({source!r}); import importlib; importlib.invalidate_caches(); import {module}"
    )


TORCH = "__version__ = '3.10.0'\nclass backend:\n  def backend(): return 'torch'"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print('no model')", "ended without calling fit"),
        (stand_in("keras", "__version__ = '3.4.1'"), "needs Keras 3.10 or later, and this environment has 3.4.1"),
        (stand_in("keras", TORCH), "the script uses torch"),
        (stand_in("tf_keras", "class Model: pass") + "; tf_keras.Model().fit()", "trains with tf-keras"),
    ],
    ids=["no fit", "old Keras", "other backend", "tf-keras"],
)
def test_script_without_a_keras_3_fit_is_refused(tmp_path, script, words):
    attempt = Attempt(tmp_path, sys.executable, "-c", script)
    assert 1 in attempt.statuses
    assert words in attempt.fatal


@pytest.mark.parametrize(("script", "status"), [("1 / 0", 1), ("import sys; sys.exit(3)", 3)])
def test_script_that_fails_by_itself_keeps_its_status_and_its_retries(tmp_path, script, status):
    attempt = Attempt(tmp_path, sys.executable, "-c", script)
    assert (status in attempt.statuses, attempt.fatal) == (True, "")


def test_preparation_ahead_of_the_training_command_is_not_refused(tmp_path):
    attempt = Attempt(tmp_path, "sh", "-c", f"'{sys.executable}' -c pass && echo prepared")
    assert (attempt.statuses, attempt.fatal) == ([0, 0], "")
