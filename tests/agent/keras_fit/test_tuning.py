"""Buckets, NCCL, XLA and long executions change no result. How much time they save is for the benchmarks."""

import pytest

from tests import environments
from tests.agent.keras_fit.workers import SCRIPTS, SITE, Attempt, assert_as_one_process

pytestmark = pytest.mark.slow


def test_tuned_steps_compute_what_one_process_does(tmp_path):
    python, script = environments.python("default"), SCRIPTS / "tuned.py"
    cases = ("ring", "as_with_nccl", "xla", "long_executions")
    (plain,) = Attempt(tmp_path / "plain", python, script, *cases, workers=0).results
    two = Attempt(tmp_path / "two", python, script, *cases)
    one = Attempt(tmp_path / "one", python, script, *cases[2:], workers=1)
    for attempt in (two, one):
        for case, result in attempt.results[0].items():
            assert_as_one_process(result, plain[case], case)
        assert "Compiled cluster using XLA" in attempt.logs[0].partition("case xla")[2]
        assert attempt.results[0]["long_executions"]["calls"] <= 4

    ring, nccl, xla, _ = two.results[0].values()
    assert (ring["hints"], ring["in one order"], ring["stretches"]) == (["ring"], False, 0)
    assert len(ring["products awaited"]) == 3
    assert ring["products awaited"][0] < ring["products awaited"][-1] < ring["products"]
    assert (nccl["hints"], nccl["in one order"]) == (["nccl"], True)
    assert xla["stretches"] > 1


SEVERAL_GPUS = """
import json, sys, keras, kit, tensorflow as tf
kit.use_devices(2)
model, wanted = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]), []
for gpus in ([], [tf.config.PhysicalDevice("pretend", "GPU")]):
    tf.config.list_physical_devices = lambda *_: gpus
    for options in ({}, {"jit_compile": True}, {"jit_compile": False}):
        model.compile("sgd", "mse", **options)
        wanted.append(sys.modules["tfeks_keras.on_tensorflow.compiling"].is_wanted(model))
json.dump(wanted, open("result.json", "w"))
"""


def test_worker_with_several_gpus_uses_xla_where_one_with_a_single_gpu_would(tmp_path):
    python, path = environments.python("tensorflow-newest"), {"PYTHONPATH": f"{SITE}:{SCRIPTS}"}
    (wanted,) = Attempt(tmp_path, python, "-c", SEVERAL_GPUS, workers=1, env=path).results
    assert wanted == [False, True, False, True, True, False]
