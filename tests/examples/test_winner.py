"""Follows docs/guides/winner.md on this machine, as that page says one can."""

import json
import re
import shlex
import subprocess

import pytest
import yaml
from tfeks.infra.model_check import require_model

from tests import environments
from tests.support import REPOSITORY, RunDirectory, write_files
from tfeks.config import load
from tfeks.manifests import serving

PAGE = (REPOSITORY / "docs/guides/winner.md").read_text()
SIGNATURE = """
import sys, tensorflow as tf
signature = (model := tf.saved_model.load(sys.argv[1])).signatures["serving_default"]
points = tf.constant([[-0.99, 0.14], [0.99, -0.14]])
print(*next(iter(signature(**dict.fromkeys(signature.structured_input_signature[1], points)).values())).numpy()[:, 0])
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
def test_the_guide_leads_from_a_sweep_to_predictions_and_a_model_that_can_be_served(local):
    python, names = environments.python("default"), {}
    (train, predict), (stack, served) = blocks("python"), map(yaml.safe_load, blocks("yaml"))
    search, further, predicting, cleaning = blocks("sh")

    def follow(block):
        for line in block.splitlines():
            _, verb, *words = shlex.split(re.sub(r"\$(BEST|LR|FINAL)", lambda name: names[name[1]], line))
            done = local.run(*words, python=python) if verb == "submit" else local.tfeks(verb, "--local", *words)
            assert done.returncode == 0, done.stderr
        return done.stdout

    write_files(local.directory, {"src/train.py": train, "src/predict.py": predict, "points.csv": "-.99,.14\n.99,-.14"})
    keys = stack["tfeks:training"]
    local.configure(**keys | {"search": keys["search"] | {"samples": 3}})
    names["BEST"], names["LR"] = re.search(r"Best: (\S+), with val_loss=\S+ at lr=(\S+)\.\n", follow(search)).groups()
    names["FINAL"] = follow(further).split()[0]
    best, final = (RunDirectory(local.data / "runs" / names[each]) for each in ("BEST", "FINAL"))
    assert [row["epoch"] for row in final.metrics] == [9, 10, 11, 12]
    assert final.metrics[0]["loss"] < best.metrics[0]["loss"]
    assert final.text("checkpoints/keras/seed") == best.text("checkpoints/keras/seed") != ""

    follow(predicting)
    (predictions,) = local.directory.glob("results/predict-*/outputs/predictions.csv")
    predicted = [float(each) for each in predictions.read_text().split()]
    assert [round(each) for each in predicted] == [0, 1]

    follow(cleaning)
    local.configure(sections={"serving": served["tfeks:serving"] | {"run": names["FINAL"]}}, **keys)
    spec, left = (
        load(local.directory, "dev").serving,
        json.loads(local.in_process("status", "--local", "--json").stdout),
    )
    folder = local.data / serving.model_files(spec)[0]
    require_model(spec, [run["id"] for run in left["runs"]], [path.name for path in folder.iterdir()])
    answer = subprocess.run([python, "-c", SIGNATURE, folder], capture_output=True, check=True)
    assert ([*map(float, answer.stdout.split())], left["sweeps"]) == (pytest.approx(predicted, abs=1e-5), [])
