"""`strategy: keras` against the same scripts in one plain process. KERAS_MODELS=200 tries more random models."""

import os

import pytest

from tests import environments
from tests.agent.keras_fit.workers import BOTH, SCRIPTS, Attempt, assert_as_one_process, close_to, error

pytestmark = pytest.mark.slow
ON_SEVERAL_DEVICES = {
    "default": ("shuffled_arrays", "own_step", "embeddings_under_adam", "losses_and_metrics_inside_layers"),
    "tensorflow-newest": ("masked_sequences", "batch_normalization_and_each_batchs_logs", "gradient_penalty"),
}
MODELS, AT_A_TIME = int(os.environ.get("KERAS_MODELS", 9)), 3


@BOTH
def test_workers_and_their_devices_compute_what_one_process_does(tmp_path, environment):
    python, script = environments.python(environment), SCRIPTS / "shapes.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, workers=0).results
    for devices, cases in ((1, plain), (2, ON_SEVERAL_DEVICES[environment])):
        attempt = Attempt(tmp_path / str(devices), python, script, devices, *cases)
        first, second = attempt.results
        assert first == second
        assert (attempt.run.path / ".keras/checked").exists()
        for case in cases:
            assert_as_one_process(first[case], plain[case], (case, devices))


@pytest.mark.parametrize("seed", range(0, MODELS, AT_A_TIME))
def test_no_random_model_differs_and_succeeds(tmp_path, seed):
    turn, script, seeds = seed // AT_A_TIME, SCRIPTS / "generated.py", (seed, seed + AT_A_TIME)
    python = environments.python(("default", "tensorflow-newest")[turn % 2])
    workers, devices = ((2, 1), (3, 1), (1, 4))[turn % 3]
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, *seeds, workers=0).results
    divided = Attempt(tmp_path, python, script, devices, *seeds, workers=workers).results[0]
    for case, expected in plain.items():
        if isinstance(divided[case], str):
            assert expected["mixes rows"] and "gives another result" in divided[case], (case, divided[case])
        else:
            assert_as_one_process(divided[case], expected, case)


def test_without_exact_each_worker_keeps_to_its_rows_unchecked(tmp_path):
    python, script = environments.python("default"), SCRIPTS / "shapes.py"
    same, other = ("py_dataset_with_synchronized_normalization", "own_step"), ("contrastive_loss",)
    other += ("batch_normalization_and_each_batchs_logs",)
    (plain,) = Attempt(tmp_path / "plain", python, script, 1, *same, *other, workers=0).results
    attempt = Attempt(tmp_path, python, script, 1, *same, *other, exact=False)
    first, second = attempt.results
    assert first == second
    assert [error(first[case], plain[case]) < 1e-4 for case in (*same, *other)] == [True, True, False, False]
    assert first["own_step"]["figures"] == close_to(plain["own_step"]["figures"])
    assert not (attempt.run.path / ".keras/checked").exists()


def test_check_passes_rough_and_random_models_and_changes_nothing(tmp_path):
    result = Attempt(tmp_path, environments.python("default"), SCRIPTS / "noisy.py").results[0]
    assert [case for case, outcome in result.items() if isinstance(outcome, str)] == []
    assert result["checked"] == result["unchecked"]
    assert result["loss scale"] == 2**15
    assert result["denoiser"]["figures"] == [0, 0]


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


@BOTH
def test_exported_model_keeps_its_names_and_serves_without_a_gpu(tmp_path, environment):
    attempt = Attempt(tmp_path, environments.python(environment), SCRIPTS / "exported.py", workers=1)
    named = {"subclass": {"sum": 1}, "named_layers": {"price": 1, "kind": 2}}
    others = {"unnamed": 1, "text": 1, "recurrent": 3, "own": 3}
    assert attempt.results == [named | {case: {"output_0": width} for case, width in others.items()}]
    assert sorted(path.name for path in attempt.run.path.glob("model/*")) == ["1", "model.keras"]
