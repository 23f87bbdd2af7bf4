"""`exact`, the check and a stop, as the `tfeks` command shows them."""

import re
import signal

import pytest

from tests import environments
from tests.support import wait_for

pytestmark = pytest.mark.slow
SCRIPT = """
    import keras, numpy as np, tensorflow as tf

    class Slow(keras.layers.Layer):
        def call(self, x):
            if not tf.executing_eagerly():
                tf.numpy_function(self.wait, [], [])
            return x - keras.ops.mean(x, axis=0) if "MIX" in os.environ else x

        def wait(self):
            with (RUN / f"batches-{INDEX}").open("a") as file:
                file.write(".")
            time.sleep(0.02)

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1), Slow(name="slow")])
    model.compile("sgd", "mse")
    model.fit(np.random.rand(1600, 2), np.ones(1600), batch_size=8, verbose=0)
"""


def test_ctrl_c_in_an_epoch_loses_no_batch_and_status_says_that_the_check_has_passed(local):
    python = environments.python("default")
    local.configure(SCRIPT, strategy="keras")
    run = local.run_directory()
    batches = run.path / "batches-0"
    with local.start(python=python) as command:
        wait_for(lambda: batches.exists() and len(batches.read_text()) > 20, "some batches")
        command.send_signal(signal.SIGINT)
    assert local.run(python=python).returncode == 0
    assert re.search(r"fit 1 resumed after batch \d+ of epoch 1", run.log("worker-0"))
    assert (len(batches.read_text()), run.record["checked"]) == (200, True)
    assert re.search(r"Exact: +checked", local.tfeks("status", "--local", run.path.name).stdout)
    speed = run.record["speed"]
    assert speed["examples_per_second"] < 8 / 0.02
    assert 0 < speed["communication"] < 1 - speed["input"]


def test_on_jax_status_says_where_the_time_goes_and_what_would_help(local):
    script = """
        os.environ["KERAS_BACKEND"] = "jax"
        import keras, numpy as np

        def batches():
            while True:
                time.sleep(0.3)
                yield np.ones((8, 2)), np.ones(8)

        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(batches(), steps_per_epoch=12)
    """
    local.configure(script, strategy="keras")
    assert local.run(python=environments.python("keras-on-jax")).returncode == 0
    shown = local.tfeks("status", "--local", local.run_directory().path.name).stdout
    assert re.search(r"Speed: +[\d.]+ examples a second: \d+% waiting for input, \d+% computing, \d+% comm", shown)
    assert re.search(r"To go faster: +More GPUs would not help, since every worker reads the whole generator", shown)


def test_model_that_mixes_rows_fails_without_a_retry_and_runs_without_exact(local):
    python = environments.python("default")
    local.configure(SCRIPT, strategy="keras", env={"MIX": "1"})
    done, refused = local.run(python=python), local.run_directory()
    assert (done.returncode, refused.record["attempts"], refused.record["checked"]) == (1, 1, False)
    assert "the layer slow (Slow)" in refused.record["reason"]
    assert not (refused.path / "batches-0").exists()

    local.configure(SCRIPT.replace("1600", "16"), strategy="keras", env={"MIX": "1"}, exact=False)
    done, run = local.run(python=python), local.run_directory()
    assert (done.returncode, run.record["checked"]) == (0, False)
    assert re.search(r"Exact: +not checked", local.tfeks("status", "--local", run.path.name).stdout)


def test_nccl_false_reaches_the_script_in_the_same_run(local):
    script = "(RUN / 'ring').write_text(os.environ.get('TFEKS_KERAS_RING', ''))"
    local.configure(script, strategy="keras", worker={"replicas": 1})
    run = local.run_directory().path
    local.configure(script, strategy="keras", worker={"replicas": 1}, nccl=False)
    assert local.run().returncode == 0
    assert (run / "ring").read_text() == "1"
