"""A week of work, through the real Pulumi engine and the real command."""

import json
import subprocess
import uuid

import pytest

from tests import environments
from tests.cluster.commands import await_no_transfer_pod, runs, started, tfeks
from tests.cluster.harness import access
from tests.support import write_wheel

MODEL = """
import tensorflow as tf

class Line(tf.Module):
    def __init__(self):
        self.slope = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def __call__(self, x):
        return self.slope * x
"""
TRAIN = """
import json, os, pathlib
import numpy as np, tensorflow as tf
import house_tools
from models.line import Line

settings = json.loads(pathlib.Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
folder = pathlib.Path(os.environ["TFEKS_RUN_DIR"])
print("tools", house_tools.VERSION, "token", os.environ["TOKEN"], "of length", len(os.environ["TOKEN"]))
x, y = np.loadtxt(os.environ["TFEKS_DATA_DIR"] + "/points/rows.csv", delimiter=",", dtype="float32").T
model = Line()
for step in range(1, settings["steps"] + 1):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    model.slope.assign_sub(settings["rate"] * tape.gradient(loss, model.slope))
    with (folder / "metrics.jsonl").open("a") as file:
        print(json.dumps({"step": step, "loss": float(loss)}), file=file)
tf.saved_model.save(model, str(folder / "model"))
print("saved after", step, "steps")
"""
PREDICT = "import sys, tensorflow as tf; print(float(tf.saved_model.load(sys.argv[1])([10.0])[0]))"
RESOURCES = {"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"cpu": 1, "memory": "1Gi"}}


def test_a_week_from_own_script_to_loaded_model(deployment):
    project, source, secret = deployment.project, deployment.source, uuid.uuid4().hex
    (source / "models").mkdir(parents=True)
    (source / "models/line.py").write_text(MODEL)
    (source / "train.py").write_text(TRAIN)
    wheel = write_wheel(source / "wheels", "house_tools", "1.2")
    (project.directory / "points").mkdir()
    (project.directory / "points/rows.csv").write_text("1,3\n2,6\n-1,-3\n")
    deployment.configure(
        enabled=False,
        name="line",
        strategy="independent",
        image=access.TENSORFLOW_IMAGE,
        requirements=[f"./wheels/{wheel.name}"],
        hyperparameters={"rate": 0.01, "steps": 5},
        worker={"replicas": 1, "resources": RESOURCES},
    )
    project.pulumi("config", "set", "--secret", "--path", "training.secretEnv.TOKEN", secret)
    assert "not deployed" in tfeks(deployment, "status", status=1).stderr
    seen = [project.up().stdout]
    tfeks(deployment, "upload", "points")

    project.pulumi("config", "set", "--path", "training.enabled", "true")
    seen += [json.dumps(project.preview()), project.up().stdout]
    first = project.outputs()["job_name"]
    with started(deployment, "logs", "-f") as logs:
        assert first in tfeks(deployment, "status").stdout
        out, err = logs.communicate()
    assert f"tools 1.2 token [secret] of length {len(secret)}\n" in out
    assert out.endswith("saved after 5 steps\n")
    assert (logs.returncode, err.splitlines()[-1]) == (0, f"{first} succeeded.")

    grid = {"rate[0]": "0.02", "rate[1]": "0.2", "steps[0]": "3", "steps[1]": "30"}
    project.pulumi("config", "set-all", "--path", *(f"--plaintext=training.sweep.{k}={v}" for k, v in grid.items()))
    seen += [project.up().stdout]
    assert tfeks(deployment, "wait").stdout.count("succeeded") == 4
    *trials, earlier = runs(deployment)
    assert {trial["id"] for trial in trials} == set(project.outputs()["job_names"])
    assert [trial["rank"] for trial in trials] == [1, 2, 3, 4]
    assert (trials[0]["trial"], trials[3]["trial"]) == ({"rate": 0.2, "steps": 30}, {"rate": 0.02, "steps": 3})
    assert (earlier["id"], earlier["state"], earlier["deployed"]) == (first, "succeeded", False)

    seen += [tfeks(deployment, "render").stdout, json.dumps([trials, project.state()])]
    seen += [json.dumps(deployment.get("configmaps,jobs,pods,events")), project.stack_file.read_text()]
    seen += [deployment.kubectl("logs", f"job/{trials[0]['id']}")]
    seen += [path.read_text(errors="replace") for path in deployment.volume.rglob("*") if path.is_file()]
    assert not [text for text in seen if secret in text]

    project.pulumi("config", "set", "--path", "training.enabled", "false")
    project.up()
    assert not deployment.get("pods", "--selector=tfeks.io/run")["items"]
    fetched = project.directory / tfeks(deployment, "fetch", trials[0]["id"]).stdout.strip()
    predicted = subprocess.check_output([environments.python("default"), "-c", PREDICT, fetched / "model"])
    assert float(predicted) == pytest.approx(30, abs=0.01)
    await_no_transfer_pod(deployment)
    project.destroy()
