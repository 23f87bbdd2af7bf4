"""Keras on JAX: the newest of both without TensorFlow, and what `requirements: [jax]` gives on the default image."""

import signal

import pytest

from tests import environments
from tests.agent.keras_fit.workers import SCRIPTS, SERVE, Attempt, assert_as_one_process, assert_same, close_to
from tests.tools import call

pytestmark = pytest.mark.slow
CASES = ("layers_that_mix_rows_or_draw", "callbacks_that_touch_the_model", "py_dataset", "generator_in_long_executions")


@pytest.mark.parametrize(("environment", "devices"), [("keras-on-jax", 1), ("default-with-jax", 2)])
def test_workers_compute_what_one_process_does_and_leave_a_model(tmp_path, environment, devices):
    python, script = environments.python(environment), SCRIPTS / "on_jax.py"
    has_tensorflow = environment == "default-with-jax"
    cases = (*CASES, *["dataset"] * has_tensorflow)
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, *cases, workers=0).results
    attempt = Attempt(tmp_path, python, script, devices, *cases, "own_distribution", "own_loop")
    first, second = attempt.results
    for case in cases:
        assert_as_one_process(first[case], plain[case], case)
        assert first[case]["update"] == second[case]["update"]
    assert sorted(first["py_dataset"]["loaded"] + second["py_dataset"]["loaded"]) == list(range(6))
    assert "outside model.fit" in first["own_loop"]
    assert "its own distribution" in first["own_distribution"]

    run = attempt.run
    assert [line["fit"] for line in run.metrics] == [1 + n // 2 for n in range(2 * len(cases))]
    assert (run.path / "model/model.keras").exists()
    assert (run.path / "model/saved_model.pb").exists() == has_tensorflow
    if has_tensorflow:
        outputs, steps = call(python, "-c", SERVE, run.path / "model", run.path / "tensorboard").splitlines()
        assert list(map(float, outputs.split())) == close_to([plain["dataset"]["ones"]] * 2)
        assert list(map(int, steps.split())) == [line["step"] for line in run.metrics]


def test_after_sigterm_it_goes_on_as_if_undisturbed(tmp_path):
    def attempt(root, *arguments):
        script = SCRIPTS / "restless.py"
        return Attempt(root, environments.python("keras-on-jax"), script, *arguments, env={"KERAS_BACKEND": "jax"})

    expected = attempt(tmp_path / "calm").results[0]
    for worker, moment in ((1, 4.5), (0, 19)):
        assert attempt(tmp_path, "SIGTERM", worker, moment).statuses[worker] == -signal.SIGTERM
    last = attempt(tmp_path)
    for result in last.results:
        assert_same(result, expected, 2)
    assert (last.run.path / "batches").read_text().split() == [str(n + 1) for n in range(48)]


def test_worker_whose_script_fails_does_not_wait_for_the_others(tmp_path):
    script = "import os, time, keras; assert os.environ['TFEKS_INDEX'] == '0'; time.sleep(600)"
    attempt = Attempt(tmp_path, environments.python("keras-on-jax"), "-c", script, env={"KERAS_BACKEND": "jax"})
    assert attempt.statuses[1] == 1


def test_backend_that_is_chosen_too_late_is_refused(tmp_path):
    script = "import os, jax; jax.devices(); os.environ['KERAS_BACKEND'] = 'jax'; import keras"
    assert "Set KERAS_BACKEND" in Attempt(tmp_path, environments.python("keras-on-jax"), "-c", script).fatal
