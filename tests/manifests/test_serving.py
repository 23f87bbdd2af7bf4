"""The served model's keys, objects and cost."""

import pytest

from tests.config.test_refusals import problems
from tests.stack.mocks import REGION, run
from tests.support import REPOSITORY
from tfeks import cost
from tfeks.config import parse
from tfeks.manifests import serving

RUN = "digits-1a2b3c4d"


def config(**keys):
    return parse({"serving": keys}, REPOSITORY, "us-west-2")


def objects(**keys):
    return {each["kind"]: each["spec"] for each in serving.serving_objects(config(run=RUN, **keys))}


def test_tensorflow_serving_finds_the_model_where_it_is_mounted_and_the_probes_find_the_server():
    made = objects()
    pod = made["Deployment"]["template"]["spec"]
    (server,) = pod["containers"]
    flags = dict(word.removeprefix("--").split("=") for word in server["command"][1:])
    (model,) = (each for each in server["volumeMounts"] if each["name"] == "data")
    base, _, version = model["mountPath"].rpartition("/")
    assert (base, version.isdecimal(), model["subPath"]) == (flags["model_base_path"], True, f"runs/{RUN}/model")
    mounts = [mount for each in (server, *pod["initContainers"]) for mount in each["volumeMounts"]]
    assert all(mount["readOnly"] for mount in mounts if mount["name"] == "data")
    asked = {"path": f"/v1/models/{flags['model_name']}", "port": int(flags["rest_api_port"])}
    assert server["readinessProbe"]["httpGet"] == server["startupProbe"]["httpGet"] == asked
    assert {str(each["port"]) for each in made["Service"]["ports"]} == {flags["port"], flags["rest_api_port"]}


def test_the_model_is_private_until_an_ingress_is_asked_for():
    private, public = objects(), objects(ingress={"host": "model.example.com"})
    assert ("Ingress" in private, "Ingress" in public, "type" in public["Service"]) == (False, True, False)
    assert all("from" in rule for rule in private["NetworkPolicy"]["ingress"])


def test_a_stack_that_serves_nothing_gains_nothing():
    plain, served = run(REGION), run(REGION | {"tfeks:serving": {"run": RUN}})
    assert set(plain.resources) < set(served.resources)
    added = sorted(served.resources[urn].kind.partition(":")[2] for urn in served.resources.keys() - plain.resources)
    assert added == ["Addon", "Deployment", "HorizontalPodAutoscaler", "NetworkPolicy", "Service"]
    assert served.outputs.keys() - plain.outputs.keys() == {"serving_url"}
    assert served.outputs["job_name"] == plain.outputs["job_name"]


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
