"""The CPU and memory that a worker gets where the user has set none."""

import json
from types import SimpleNamespace

import pytest

from tests.support import REPOSITORY, merged
from tfeks.backends.local import training as local_training
from tfeks.catalog.instances import instances
from tfeks.config import parse, values
from tfeks.config.loading import stored_run
from tfeks.config.placement import quotas
from tfeks.manifests import run_objects

FIXED = "2 8Gi 3 8Gi"
EXISTING = {"cluster": {"existing": {"context": "test"}}}
SERVERS = {"training": {"strategy": "parameter-server"}}


def config(instance="p4d.24xlarge", gpus=8, more=None, **resources):
    worker = {"replicas": 1, "gpus": gpus, "resources": resources}
    raw = {"training": {"source": False, "image": "example.com/own:1", "strategy": "independent", "worker": worker}}
    raw["cluster"] = {"gpuNodes": {"instanceType": instance}}
    return parse(merged(raw, more or {}), REPOSITORY, "us-west-2")


def objects(spec):
    return run_objects(spec)[1][0]


def pod(spec):
    return objects(spec).job["spec"]["template"]["spec"]


def launch(spec):
    return json.loads(objects(spec).launch["data"]["launch.json"])


def size(spec):
    """The worker's requests and then its limits, each as CPU and memory."""
    found = pod(spec)["containers"][0]["resources"]
    return " ".join(found[kind][name] for kind in ("requests", "limits") for name in ("cpu", "memory"))


def further(**container):
    return {"training": {"podTemplate": {"spec": {"initContainers": [{"name": "a", "image": "a", **container}]}}}}


def sidecar(**resources):
    return further(restartPolicy="Always", resources=resources)


def spot(*types):
    return {"cluster": {"gpuNodes": {"spot": True, "extraInstanceTypes": types}}}


@pytest.mark.parametrize(
    ("instance", "gpus", "more", "expected"),
    [
        ("g4dn.xlarge", 1, {}, "2 12Gi 3 12Gi"),
        ("g4dn.xlarge", 1, SERVERS, "2 10Gi 3 10Gi"),
        ("p4d.24xlarge", 1, {}, "10 122Gi 11 122Gi"),
        ("p4d.24xlarge", 8, {}, "85 981Gi 95 981Gi"),
        ("g5.48xlarge", 8, spot("p4d.24xlarge"), "85 653Gi 95 653Gi"),
        ("p4d.24xlarge", 8, sidecar(requests={"cpu": 5}, limits={"cpu": 9, "memory": "81Gi"}), "80 900Gi 90 900Gi"),
        ("p4d.24xlarge", 8, further(resources={"requests": {"cpu": 5}}), "85 981Gi 95 981Gi"),
        ("g4dn.xlarge", 1, sidecar(requests={"cpu": "1500m", "memory": "6Gi"}), FIXED),
    ],
)
def test_worker_gets_its_share_of_the_smallest_node_less_its_sidecars(instance, gpus, more, expected):
    assert size(config(instance, gpus, more).run) == expected


@pytest.mark.parametrize(
    ("instance", "gpus", "more"),
    [
        ("p4d.24xlarge", 0, {}),
        ("p4d.24xlarge", 8, EXISTING),
        ("p9.48xlarge", 8, {}),
        ("p4d.24xlarge", 8, spot("p9.48xlarge")),
    ],
)
def test_worker_whose_share_is_unknown_gets_the_fixed_defaults(instance, gpus, more):
    assert size(config(instance, gpus, more).run) == FIXED


@pytest.mark.parametrize(
    ("resources", "on_eks", "elsewhere"),
    [
        ({"requests": {"cpu": 1}}, "1 981Gi 95 981Gi", "1 8Gi 3 8Gi"),
        ({"requests": {"memory": "1000Gi"}}, "85 1000Gi 95 1000Gi", "2 1000Gi 3 1000Gi"),
        ({"limits": {"cpu": 1, "memory": "20Gi"}}, "1 20Gi 1 20Gi", "1 8Gi 1 20Gi"),
        ({"limits": {"memory": "2000Gi"}}, "85 981Gi 95 2000Gi", "2 8Gi 3 2000Gi"),
        ({"requests": {"cpu": 2, "memory": "8Gi"}, "limits": {"cpu": 3, "memory": "8Gi"}}, FIXED, FIXED),
    ],
)
def test_what_the_user_sets_stays_and_the_rest_gives_way(resources, on_eks, elsewhere):
    assert [size(config(more=more, **resources).run) for more in ({}, EXISTING)] == [on_eks, elsewhere]


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ({"enabled": False}, "85 981Gi 95 981Gi"),
        ({"quota": {"gpus": 8}}, "85 981Gi 95 981Gi"),
        ({"quota": {"cpu": 128}}, "32 981Gi 95 981Gi"),
        ({"quota": {"cpu": 16, "memory": "100Gi"}}, "2 8Gi 95 981Gi"),
        ({"name": "theirs"}, "2 8Gi 95 981Gi"),
    ],
)
def test_quota_holds_back_the_requests_but_not_the_limits(queue, expected):
    assert size(config(more={"queue": queue}).run) == expected


@pytest.mark.parametrize("quota", [{}, {"gpus": 100}, {"cpu": 50, "memory": "300Gi"}], ids=str)
def test_as_many_pods_fit_each_node_and_the_quota_as_with_the_fixed_defaults(quota):
    def fitting(room, gpus, cpu, memory):
        return min(room["nvidia.com/gpu"] // gpus, room["cpu"] // (cpu + 500), room["memory"] // (memory + 2 * 2**30))

    for shape in instances().values():
        for gpus in {1, 3, 8} & set(range(shape.gpus + 1)):
            spec = config(shape.name, gpus, SERVERS | {"queue": {"quota": quota}}).run
            asked, limits = spec.worker_resources.requests, spec.worker_resources.limits
            for room in (shape.offers, quotas(spec.platform)["gpu"]):
                assert fitting(room, gpus, asked.cpu, asked.memory) == fitting(room, gpus, 2000, 8 * 2**30)
            assert limits.cpu >= max(asked.cpu, 3000) and limits.memory >= max(asked.memory, values.size("8Gi"))


def test_retry_fits_the_nodes_as_they_are_now_and_keeps_what_the_user_set():
    stored = launch(config("g5.8xlarge", 1, requests={"cpu": 1}).run)
    again = stored_run(stored["keys"], stored["settings"], b"", config("g4dn.xlarge", 1).run.platform)
    assert size(again) == "1 12Gi 3 12Gi"


def test_thread_pools_follow_the_share_unless_a_parameter_server_would_get_them_too():
    assert [launch(config(more=more).run)["cores"] for more in ({}, SERVERS)] == [95, 3]


def test_local_workers_do_not_get_the_threads_of_a_node(monkeypatch, tmp_path):
    rendered = []
    monkeypatch.setattr(local_training, "run_objects", lambda spec: rendered.append(spec) or ([], []))
    list(local_training.train(config(), SimpleNamespace(data=tmp_path, datasets={}), print, print))
    assert [launch(spec)["cores"] for spec in rendered] == [3]


def test_warning_of_too_few_cores_goes_by_what_the_worker_gets():
    def warns(made):
        return any("under two cores" in each.message for each in made.warnings)

    assert [warns(each) for each in (config(), config(more=EXISTING), config(limits={"cpu": 8}))] == [False, True, True]
