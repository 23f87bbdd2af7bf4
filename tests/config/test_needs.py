"""What a pod takes of a node and of its disk, and what is refused for that."""

import pytest

from tests.config.helpers import problems
from tests.manifests import schema
from tests.manifests.helpers import EXISTING, config, workload
from tfeks.backends import data
from tfeks.config import ConfigError, needs
from tfeks.config.loading import load_run
from tfeks.config.overrides import read
from tfeks.errors import Failure

EFA = "vpc.amazonaws.com/efa"
DATASETS = {"datasets": {"pets": "s3://bucket/pets"}}


def asking(**limits):
    return {"podTemplate": {"spec": {"containers": [{"name": "worker", "resources": {"limits": limits}}]}}}


def pool(instance="p4d.24xlarge", **more):
    return {"gpuNodes": {"instanceType": instance, "efa": True, **more}}


def test_init_containers_count_as_the_scheduler_counts_them():
    def container(name, cpu, **more):
        return {"name": name, "image": "a", "resources": {"limits": {"cpu": cpu}}, **more}

    def millicores(*first):
        training = {"strategy": "independent", "podTemplate": {"spec": {"initContainers": list(first)}}}
        run = config(cluster=EXISTING, training=training).run
        return needs.of_pod(run.training, run.pool)["cpu"]

    side, large = container("side", "1e0", restartPolicy="Always"), container("large", 8)
    assert [millicores(side), millicores(large), millicores(side, large), millicores(large, side)] == [
        3000,
        8000,
        9000,
        8000,
    ]


@pytest.mark.parametrize(
    ("sections", "key", "words"),
    [
        ({"training": asking(**{"ephemeral-storage": "200Gi"})}, "training.podTemplate", "which is 98Gi"),
        ({"training": asking(**{"example.com/widget": 1})}, "training.podTemplate", "which is none"),
        ({"training": asking(**{EFA: 1})}, "training.podTemplate", "set the pool's `efa`"),
        ({"cluster": pool("g4dn.xlarge")}, "cluster.gpuNodes.efa", "has no EFA"),
        ({"cluster": pool("p9.48xlarge")}, "cluster.gpuNodes.efa", "not in the catalog"),
        ({"cluster": pool() | EXISTING}, "cluster.gpuNodes.efa", "needs AWS resources"),
        ({"cluster": pool(), "training": {"strategy": "pytorch"}}, "training.worker.gpus", "Use at least 2"),
        ({"training": {"data": ["/datasets/pest"]}, "storage": DATASETS}, "training.data", "Did you mean pets"),
        ({"training": {"data": ["s3://bucket/a"]}}, "training.data[0]", "storage.datasets"),
        *(({"training": {"data": [path]}}, "training.data[0]", "tfeks upload") for path in ("/home/a", "../a", "~/a")),
        *(
            ({"training": {"data": [path]}}, "training.data[0]", "own files")
            for path in ("/data", ".", "runs", ".tfeks/a")
        ),
        ({"training": {"data": ["a/*.jpg"]}}, "training.data[0]", "pattern"),
    ],
)
def test_refusals(sections, key, words):
    assert words in problems(sections)[key]


def test_a_quantity_that_kubernetes_would_refuse_is_refused_offline():
    assert "is not a quantity" in str(problems({"training": asking(**{"ephemeral-storage": "20GB"})}))


def test_a_submitted_run_may_ask_only_for_what_the_queue_covers(tmp_path):
    def submit(stack_training):
        platform = config(cluster=EXISTING, queue={"enabled": True}, training=stack_training).run.platform
        return load_run(tmp_path, None, read(None, asking(**{"example.com/widget": 1}), ()), platform)

    submit(asking(**{"example.com/widget": 2}))
    with pytest.raises(ConfigError, match="which the queue does not know"):
        submit({})


@pytest.mark.parametrize(
    ("training", "devices"),
    [
        ({"strategy": "pytorch", "worker": {"gpus": 8}}, "4"),
        ({"strategy": "mpi", "worker": {"gpus": 0}}, "4"),
        ({"strategy": "pytorch", "worker": {"gpus": 8, "replicas": 1}}, None),
        ({"strategy": "independent"}, None),
        ({}, None),
    ],
)
def test_only_workers_that_can_use_efa_ask_for_it(training, devices):
    (run,) = workload({"cluster": pool(), "training": training | {"source": False}}).runs
    assert run.job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"].get(EFA) == devices


def test_each_copy_is_mounted_read_only_at_its_usual_path():
    paths = ["./images/", "/data/images/cats", "pets", "/data/pets", "runs/a/outputs"]
    (run,) = workload({"storage": DATASETS, "training": {"data": paths}}).runs
    schema.check(run.job)
    pod = run.job["spec"]["template"]["spec"]
    assert [each["name"] for each in pod["initContainers"]] == ["tfeks-data", "parameter-server"]
    for container in (pod["containers"][0], pod["initContainers"][1]):
        mounts = container["volumeMounts"]
        assert len({each["mountPath"] for each in mounts}) == len(mounts)
        copies = [each["mountPath"] for each in mounts if "subPath" in each and each["readOnly"]]
        assert copies == ["/data/images", "/data/pets", "/data/runs/a/outputs", "/datasets/pets"]


def test_data_that_cannot_fit_or_that_the_budget_cannot_copy_is_refused_with_its_cost():
    def submit(gb, nodes=None, **training):
        run = config(cluster={"gpuNodes": nodes or {}}, training={"data": "a", **training}).run
        data.require(run, {"/data/a": {"exists": True, "bytes": gb * 10**9, "metered": gb * 10**9}}, local=False)

    submit(80)
    submit(200, {"diskGiB": 300})
    with pytest.raises(Failure, match=r"200.0 GB, but a pod has room for 85.2 GB.* \$6.00 an epoch"):
        submit(200)
    with pytest.raises(Failure, match=r"room for 186"):  # four workers share 900 GB
        submit(200, {"instanceType": "g4dn.12xlarge"}, worker={"replicas": 4})
    with pytest.raises(Failure, match=r"costs \$4.80, and budgetUsd is 4"):
        submit(80, budgetUsd=4)
