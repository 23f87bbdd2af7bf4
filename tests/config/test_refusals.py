"""What is wrong or ambiguous is refused with its key path, its value and the fix."""

import pytest

from tests.config.helpers import nested, problems
from tests.support import REPOSITORY
from tfeks.config import ConfigError, from_pulumi, limits, parse

MEMORY = "training.worker.resources.requests.memory"
EXISTING = {"cluster.existing.context": "kind"}


@pytest.mark.parametrize(
    ("key", "value", "words", "also"),
    [
        ("training.worker.replcas", 2, ["Did you mean replicas?"], {}),
        ("training.backoff_limit", 2, ["Did you mean backoffLimit?"], {}),
        (MEMORY, "8GB", ["8GB", "Write 8Gi"], {}),
        (MEMORY, 8, ["no unit", "Write 8Gi"], {}),
        (MEMORY, "512m", ["512m", "Write 512Mi"], {}),
        (MEMORY, "9Gi", ["9Gi", "limit is 8Gi"], {"training.worker.resources.limits.memory": "8Gi"}),
        (MEMORY, "14Gi", ["16Gi", "sidecar", "g4dn.xlarge"], {"training.worker.resources.limits.memory": "14Gi"}),
        ("training.worker.resources.requests.cpu", 4, ["4500m"], {"training.worker.resources.limits.cpu": 4}),
        ("training.worker.gpus", 2, ["2, but g4dn.xlarge has 1 GPU. Use g4dn.12xlarge, or set gpus to 1."], {}),
        ("training.worker.replicas", 5, ["holds 4", "maxSize to 5"], {}),
        ("training.worker.replicas", True, ["whole number"], {}),
        ("training.worker.replicas", limits.WORKERS + 1, [str(limits.WORKERS)], EXISTING),
        ("training.parameterServer.replicas", 3, ["3", "from 1 to 2"], {}),
        ("training.name", "a" * 47, ["47 characters", "46"], {}),
        ("training.name", "My_Run", ["My_Run", "lower-case"], {}),
        ("training.source", "nowhere", ["nowhere", "not a folder"], {}),
        ("training.requirements", "numpy", ["not a file", "write a list"], {}),
        ("training.command", "python a.py && python b.py", ["no shell"], {}),
        ("training.command", "python 'a.py", ["list"], {}),
        ("training.timeouts.stall", 30, ["unit", "90m"], {}),
        ("training.env.TF_CONFIG", "{}", ["set by the launcher"], {}),
        ("training.env.A", "x", ["also in secretEnv"], {"training.secretEnv.A": "y"}),
        ("training.hyperparameters", {"x": "y" * limits.SETTINGS_BYTES}, ["KiB"], {}),
        ("training.hyperparameters.x", float("inf"), ["JSON"], {}),
        ("training.sweep.x", [], ["empty"], {}),
        ("training.sweep.x", [0.001, "1e-3"], ["twice"], {}),
        ("training.sweep", {"x": [1, 2, 3]}, ["6 pods", "holds 4"], {"queue.enabled": False}),
        ("training.sweep", {"x": [1, 2, 3]}, ["6 pods", "Describe your cluster"], EXISTING),
        ("training.sweep", {str(n): [1, 2] for n in range(60)}, ["limit is 256"], {"training.worker.replicas": 1}),
        ("training.resumeFrom", "../other", ["run id"], {}),
        ("cluster.version", 1.3, ["1.30", "1.36"], {}),
        ("cluster.gpuNodes.instanceType", "g5g.xlarge", ["Arm"], {}),
        ("cluster.gpuNodes.minSize", 5, ["maxSize is 4"], {}),
        ("cluster.gpuNodes.zone", "us-east-1a", ["not in us-west-2"], {}),
        ("cluster.gpuNodes.extraInstanceTypes", ["g5.12xlarge"], ["4 GPUs"], {"cluster.gpuNodes.spot": True}),
        ("storage.datasets.a", "s3://bucket/*", ["wildcards"], {}),
        ("storage.storageClass", "gp3", ["only for cluster.existing"], {}),
        ("storage.fileSystemId", "fs-12345678", ["needs AWS"], EXISTING),
        ("ci.githubRepository", "me/*", ["owner/name"], {}),
    ],
)
def test_refusal_names_the_key_the_value_and_the_fix(key, value, words, also):
    found = problems(nested(**{key: value}, **also))
    assert list(found) == [key]
    assert [word for word in words if word not in found[key]] == []


def test_every_problem_is_listed_at_once():
    raw = nested(
        **{"training.worker.gpus": 2, "training.strategi": "x", "storage.size": "8GB", "training.source": "no"}
    )
    expected = {"training.worker.gpus", "training.strategi", "storage.size", "training.source", "aws:region"}
    assert set(problems(raw, region=None)) == expected


def test_bad_value_causes_no_refusal_that_rests_on_its_default():
    raw = nested(**{"cluster.gpuNodes.instanceType": "g4dn 12xlarge", "training.worker.gpus": 4})
    assert list(problems(raw)) == ["cluster.gpuNodes.instanceType"]


@pytest.mark.parametrize("key", ["tfeks:trainig", "tfek:training", "TFEKS:training"])
def test_misspelt_top_level_key_is_refused(key):
    with pytest.raises(ConfigError, match=f"{key}: unknown key. Did you mean (tfeks:)?training"):
        from_pulumi({"aws:region": "us-west-2", key: '{"name": "a"}'}, REPOSITORY)


@pytest.mark.parametrize(
    "raw",
    [
        {"training": {"secretEnv": {"A": ["hunter2"]}}},
        {"training": {"secretEnv": "hunter2"}},
        {"training": {"secretenv": {"A": "hunter2"}}},
        {"training": [{"secretEnv": {"A": "hunter2"}}]},
    ],
)
def test_refusal_never_repeats_a_secret(raw):
    assert "hunter2" not in str(problems(raw))


def test_instance_type_missing_from_the_catalog_is_only_a_warning():
    config = parse(nested(**{"cluster.gpuNodes.instanceType": "g9.xlarge"}), REPOSITORY, "us-west-2")
    assert [warning.path for warning in config.warnings] == ["cluster.gpuNodes.instanceType"]


def test_existing_cluster_needs_no_region():
    assert parse(nested(**EXISTING), REPOSITORY).region is None


@pytest.mark.parametrize(
    ("command", "starter"),
    [
        (["mpirun", "-n", "2", "./solve"], "mpirun"),
        (["/opt/bin/mpiexec.hydra", "./solve"], "mpiexec"),
        (["sh", "-c", "cd /app &&horovodrun ./solve"], "horovodrun"),
    ],
)
def test_an_mpi_command_that_starts_its_own_ranks_is_refused(command, starter):
    found = problems({"training": {"strategy": "mpi", "source": False, "command": command}})
    assert found["training.command"].startswith(f"has {starter}, but tfeks starts mpirun itself.")


@pytest.mark.parametrize(
    ("training", "path", "words"),
    [
        ({"source": False, "strategy": "keras", "evaluator": {"replicas": 1}}, "evaluator.replicas", "no evaluator"),
        ({"source": False, "strategy": "pytorch", "chief": {"replicas": 1}}, "chief.replicas", "no chief"),
        ({"evaluator": {"command": ["x"]}}, "evaluator.command", "never run"),
        ({"evaluator": {"replicas": 1}}, "evaluator.replicas", "bundled example"),
        ({"chief": {"replicas": 0}}, "chief.replicas", "bundled example"),
    ],
)
def test_a_role_that_cannot_work_is_refused(training, path, words):
    assert words in problems({"training": training})[f"training.{path}"]


@pytest.mark.parametrize("key", ["exact", "nccl"])
def test_a_switch_of_the_keras_strategy_is_refused_under_another(key):
    found = problems({"training": {"strategy": "all-reduce", key: False}})
    assert found[f"training.{key}"].startswith("false, but under all-reduce")
