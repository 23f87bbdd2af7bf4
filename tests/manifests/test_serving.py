"""The served model's keys, objects and cost."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.config.helpers import problems
from tests.support import REPOSITORY
from tfeks import cost
from tfeks.config import parse
from tfeks.manifests import serving

RUN = "digits-1a2b3c4d"


def config(**keys):
    return parse({"serving": keys}, REPOSITORY, "us-west-2")


def objects(**keys):
    return {each["kind"]: each["spec"] for each in serving.serving_objects(config(run=RUN, **keys)).objects}


def in_container(container, root):
    """Runs its command as the kubelet would pass it, with `root` for / and a server that prints its flags."""
    server = root / "tensorflow_model_server"
    server.write_text('#!/bin/sh\necho "$@"')
    server.chmod(0o755)
    words = [re.sub(r"(?<=[ =])/(?=models|data)", f"{root}/", word.replace("$$", "$")) for word in container["command"]]
    return subprocess.run(words, env={"PATH": f"{root}:{os.defpath}"}, capture_output=True, text=True)


@pytest.mark.parametrize("saved", ["saved_model.pb", "7/saved_model.pb"])
def test_tensorflow_serving_finds_the_model_where_it_is_mounted_and_the_probes_find_the_server(tmp_path, saved):
    made = objects()
    pod = made["Deployment"]["template"]["spec"]
    (server,), (check,) = pod["containers"], pod["initContainers"]
    (model,) = (each for each in server["volumeMounts"] if each["name"] == "data")
    stored, mounted = tmp_path / "data" / model["subPath"], tmp_path / model["mountPath"].lstrip("/")
    (stored / "7").mkdir(parents=True)
    assert "has no model/saved_model.pb" in in_container(check, tmp_path).stdout
    (stored / saved).touch()
    assert (in_container(check, tmp_path).returncode, model["subPath"]) == (0, f"runs/{RUN}/model")
    shutil.copytree(stored, mounted)
    flags = dict(word.removeprefix("--").split("=") for word in in_container(server, tmp_path).stdout.split())
    assert list(Path(flags["model_base_path"]).glob("[0-9]/saved_model.pb")) == [mounted / saved]
    mounts = [mount for each in (server, *pod["initContainers"]) for mount in each["volumeMounts"]]
    assert all(mount["readOnly"] for mount in mounts if mount["name"] == "data")
    asked = {"path": f"/v1/models/{flags['model_name']}", "port": int(flags["rest_api_port"])}
    assert server["readinessProbe"]["httpGet"] == server["startupProbe"]["httpGet"] == asked
    assert {str(each["port"]) for each in made["Service"]["ports"]} == {flags["port"], flags["rest_api_port"]}


def test_the_model_is_private_until_an_ingress_is_asked_for():
    private, public = objects(), objects(ingress={"host": "model.example.com"})
    assert ("Ingress" in private, "Ingress" in public, "type" in public["Service"]) == (False, True, False)
    assert all("from" in rule for rule in private["NetworkPolicy"]["ingress"])


def test_cost_counts_the_replicas_through_the_nodes_that_hold_them():
    large = {"run": RUN, "maxReplicas": 3, "resources": {"requests": {"cpu": 1}}}
    advice = problems({"serving": large})["serving.maxReplicas"]
    nodes = int(advice.partition("systemNodes.count to ")[2].partition(",")[0])
    assert "serving.maxReplicas" in problems({"serving": large, "cluster": {"systemNodes": {"count": nodes - 1}}})
    roomy = parse({"serving": large, "cluster": {"systemNodes": {"count": nodes}}}, REPOSITORY, "us-west-2")
    counts = {item.name: item.count for item in cost.estimate(roomy).items}
    assert [count for name, count in counts.items() if "ystem node" in name] == [nodes, 3]


@pytest.mark.parametrize(
    ("keys", "path", "words"),
    [
        ({"run": "../other"}, "serving.run", "a run id"),
        ({"minReplicas": 5}, "serving.minReplicas", "maxReplicas is 4"),
        ({"resources": {"limits": {"memory": "64Mi"}}}, "serving.resources.requests.memory", "limit"),
        ({"resources": {"requests": {"cpu": 9}, "limits": {"cpu": 9}}}, "serving.resources.requests", "does not fit"),
    ],
)
def test_what_cannot_be_served_is_refused(keys, path, words):
    assert words in problems({"serving": {"run": RUN} | keys})[path]
