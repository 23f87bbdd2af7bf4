"""The examples, with the real frameworks, as separate processes."""

import re
import shutil

import pytest

from tests import environments
from tests.agent.keras_fit.example import assert_keras_example_resumed, write_interrupted_keras_example
from tests.support import REPOSITORY, SCRIPTS, wait_for, write_paced_example
from tests.tools import call

pytestmark = pytest.mark.slow
SCORE = """
import sys, numpy as np, tensorflow as tf
rows = np.random.default_rng(0).permutation(np.loadtxt(sys.argv[2], delimiter=","))[:360]
model = tf.saved_model.load(sys.argv[1])
pixels, signature = (rows[:, :64] / 16).astype("float32"), model.signatures["serving_default"]  # what a server calls
(logits,) = signature(**dict.fromkeys(signature.structured_input_signature[1], pixels)).values()
assert np.array_equal(logits, model.serve(pixels))
print(np.mean(np.argmax(logits, axis=1) == rows[:, 64]))
"""


def train(local, environment):
    done = local.run(python=environments.python(environment))
    assert done.returncode == 0, done.stderr
    run = local.run_directory()
    assert run.record["attempts"] == 1
    return run


@pytest.mark.parametrize(
    ("strategy", "environment"), [("parameter-server", "default"), ("all-reduce", "tensorflow-newest")]
)
def test_digits_combines_both_workers_updates_and_exports_a_model_that_loads(local, strategy, environment):
    write_paced_example(local.source)
    shutil.copy(SCRIPTS / "marked.py", local.source / "train.py")
    local.configure(strategy=strategy, hyperparameters={"steps": 1030})
    run = train(local, environment)
    assert run.metrics[-1]["step"] == 1030
    assert run.metrics[-1]["accuracy"] >= 0.96
    shares = [sum(map(int, re.findall(r"trained (\d+) steps", run.log(f"worker-{index}")))) for index in (0, 1)]
    assert min(shares) > 0
    assert sum(shares) == 1030 * (2 if strategy == "all-reduce" else 1)
    holders = ["worker-0", "worker-1"] if strategy == "all-reduce" else ["chief-0"]
    (marks,) = {re.search(r"marks: (.*)", run.log(task))[1] for task in holders}
    assert [float(mark) > 0 for mark in marks.split()] == [True, True, False]
    data = REPOSITORY / "examples/digits/digits.csv.gz"
    score = call(environments.python(environment), "-c", SCORE, run.path / "model", data)
    assert float(score) == pytest.approx(run.metrics[-1]["accuracy"])


def test_digits_trains_on_several_devices_in_one_worker(local):
    write_paced_example(local.source)
    shutil.copy(SCRIPTS / "two_devices.py", local.source / "train.py")
    local.configure(strategy="independent", worker={"replicas": 1})
    run = train(local, "default")
    assert "2 replicas" in run.log("worker-0")
    assert run.metrics[-1]["accuracy"] >= 0.96


def test_digits_resumes_from_its_checkpoint_when_one_of_two_servers_is_killed(local):
    """tests/cluster/test_training.py kills a server of the default image."""
    write_paced_example(local.source)
    local.configure(backoffLimit=0, parameterServer={"replicas": 2})
    run, process = local.run_directory(), local.start(python=environments.python("tensorflow-newest"))
    saved = wait_for(lambda: run.step, "a checkpoint")
    local.task("ps-0").kill()
    wait_for(lambda: "resumed from" in run.log("chief-0") or process.poll() is not None, "the restart")
    run.finish_soon()
    assert process.wait() == 0
    resumed = re.search(r"resumed from step (\d+)", run.log("chief-0"))
    assert int(resumed[1]) >= saved
    assert run.metrics[-1]["accuracy"] >= 0.96


def test_keras_script_under_a_plain_tfeks_run_survives_a_killed_worker(local):
    write_interrupted_keras_example(local.source)
    local.configure(strategy="keras", backoffLimit=0)
    run = local.run_directory()
    done = local.tfeks("run")
    assert done.returncode == 0, done.stderr
    assert_keras_example_resumed(run)
    assert [path.name for path in run.path.glob("outputs/**/*.keras")] == ["spirals.keras"]


def test_tfjob_script_with_model_fit_runs_on_the_images_tensorflow(local):
    source = shutil.copytree(REPOSITORY / "examples/tfjob", local.directory / "examples/tfjob")
    shutil.copy(source / "Pulumi.dev.yaml", local.directory)
    with (source / "train.py").open("a") as script:
        script.write('print("weights:", [float(abs(each).sum()) for each in model.get_weights()])\n')
    run = train(local, "default")
    first, second = (re.search(r"weights: (.*)", run.log(f"worker-{index}"))[1] for index in (0, 1))
    assert first == second
    # The script sets no seed: it scores about 0.98, now and then under 0.95, and about 0.5 untrained.
    assert float(re.search(r"held-out accuracy ([\d.]+)", run.log("worker-0"))[1]) >= 0.85
    installed = [path.name for path in local.data.glob(".tfeks/packages/*/lib/*/site-packages/*.dist-info")]
    assert [name for name in installed if name.startswith(("tensorflow", "tf_"))] == ["tf_keras-2.17.0.dist-info"]


@pytest.mark.parametrize(("strategy", "environment"), [("jax", "jax"), ("mpi", "default")])
def test_ranks_with_batches_of_their_own_end_with_the_same_weights(local, strategy, environment):
    def final_weights(workers):
        local.configure(name=f"by-{workers}", strategy=strategy, worker={"replicas": workers})
        run = train(local, environment)
        assert run.metrics[-1]["accuracy"] >= 0.95
        assert run.record["warnings"] == []
        said = rf"rank {{}} of {workers} ends with weights (.*)"
        return {re.search(said.format(rank), run.log(f"worker-{rank}"))[1] for rank in range(workers)}

    (together,) = final_weights(2)
    assert final_weights(1) != {together}


@pytest.mark.pytorch
@pytest.mark.parametrize("command", ["python train.py", "torchrun train.py"])
def test_pytorch_ranks_end_with_the_same_weights(local, command):
    local.configure(strategy="pytorch", command=command)
    run = train(local, "torch")
    first, second = (re.search(rf"rank {n} of 2 ends with weights (.*)", run.log(f"worker-{n}"))[1] for n in (0, 1))
    assert first == second
    assert run.metrics[-1]["accuracy"] >= 0.95
    assert (run.path / "model/model.pt").exists()
