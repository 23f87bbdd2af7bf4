"""`strategy: keras` against the same scripts in one plain process."""

import csv
import shutil

import pytest

from tests import environments
from tests.keras_fit.workers import SCRIPTS, Attempt
from tests.tools import call

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("environment", ["default", "tensorflow-newest"])
SERVE = """
import sys, keras, tensorflow as tf
ones, served = tf.ones((1, 4)), tf.saved_model.load(sys.argv[1])
signature = served.signatures["serving_default"]
(output,) = signature(**dict.fromkeys(signature.structured_input_signature[1], ones)).values()
print(float(output[0, 0]), float(keras.saving.load_model(sys.argv[1] + "/model.keras")(ones)[0, 0]))
events = [e for f in tf.io.gfile.glob(sys.argv[2] + "/*") for e in tf.compat.v1.train.summary_iterator(f)]
print(*sorted({event.step for event in events for value in event.summary.value if value.tag == "loss"}))
"""


def close_to(figures):
    return pytest.approx(figures, rel=1e-3, abs=1e-4)


@BOTH
def test_workers_and_their_devices_compute_what_one_process_does(tmp_path, environment):
    python, script = environments.python(environment), SCRIPTS / "shapes.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, workers=0).results
    for devices in (1, 2):
        first, second = Attempt(tmp_path / str(devices), python, script, devices).results
        assert first == second
        for case, figures in plain.items():
            assert first[case] == close_to(figures), (case, devices)


@BOTH
def test_each_example_is_used_once_an_epoch_without_any_seed(tmp_path, environment):
    attempt = Attempt(tmp_path, environments.python(environment), SCRIPTS / "unseeded.py")
    first, second = attempt.results
    for kind in first["epochs"]:
        orders = []
        for ours, theirs in zip(first["epochs"][kind], second["epochs"][kind], strict=True):
            steps = list(zip(ours, theirs, strict=True))
            assert sorted((len(a), len(b)) for (a, _), (b, _) in steps) == [(5, 4), (8, 8), (8, 8)], kind
            assert all(our_noise != their_noise for (_, our_noise), (_, their_noise) in steps)
            orders.append([example for (a, _), (b, _) in steps for example in a + b])
        assert [sorted(order) for order in orders] == [list(range(41))] * 2, kind
        if (environment, kind) != ("tensorflow-newest", "arrays"):  # which Keras 3.16 by itself never reshuffles
            assert orders[0] != orders[1], kind
    before, _, after = attempt.logs[0].partition("now the pipelines differ")
    assert ("worker 0 sends its own" in before, "worker 0 sends its own" in after) == (False, True)
    for same in ("draws", "weights", "batch_losses"):
        assert first[same] == second[same]
    assert len(first["batch_losses"]) == 2
    assert (attempt.run.path / "model/saved_model.pb").exists()


@pytest.mark.parametrize(("environment", "workers"), [("default", 2), ("tensorflow-newest", 2), ("default", 1)])
def test_killed_in_each_of_two_fits_it_ends_as_an_undisturbed_process_does(tmp_path, environment, workers):
    python, script = environments.python(environment), SCRIPTS / "fine_tune.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, workers=0).results
    for kill in ("1:3", "2:8"):
        assert Attempt(tmp_path, python, script, kill, workers=workers).statuses[0] == -9
    last = Attempt(tmp_path, python, script, workers=workers)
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


def test_run_that_starts_from_anothers_checkpoints_trains_the_epochs_that_it_adds(tmp_path):
    python, script = environments.python("default"), SCRIPTS / "longer.py"
    earlier = Attempt(tmp_path, python, script, 2, workers=1)
    shutil.copytree(earlier.run.path / "checkpoints", tmp_path / "later/checkpoints")
    (later,) = Attempt(tmp_path, python, script, 4, workers=1, run="later").results
    assert later == {"data": earlier.results[0]["data"], "trained": [2, 3, 0]}
