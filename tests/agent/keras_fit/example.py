"""The bundled Keras example with a worker killed midway, for `tfeks run` and for the cluster."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from tests import environments
from tests.agent.keras_fit.workers import Attempt
from tests.support import REPOSITORY, SCRIPTS


def write_interrupted_keras_example(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(REPOSITORY / "examples/keras/train.py", folder / "example.py")
    shutil.copy(SCRIPTS / "interrupted.py", folder / "train.py")


def figure(name, log):
    return float(re.search(rf"^{name}: (\S+)$", log, re.MULTILINE)[1])


def assert_keras_example_resumed(run):
    assert (run.record["status"], run.record["attempts"], run.record["failures"]) == ("succeeded", 2, 0)
    assert run.record["checked"]
    assert re.search(r"fit 1 resumed after epoch [1-5]\n", run.log("worker-0"))
    assert figure("weights", run.log("worker-0")) == figure("weights", run.log("worker-1"))
    assert [line["epoch"] for line in run.metrics] == list(range(1, 11))
    assert run.metrics[-1]["val_accuracy"] >= 0.95
    assert {"saved_model.pb", "model.keras"} <= {path.name for path in run.path.glob("model/*")}
    with tempfile.TemporaryDirectory() as folder:
        write_interrupted_keras_example(Path(folder))
        (alone,) = Attempt(Path(folder), environments.python("default"), Path(folder, "train.py"), workers=0).logs
    assert figure("loss", run.log("worker-0")) == pytest.approx(figure("loss", alone), rel=0.02)
