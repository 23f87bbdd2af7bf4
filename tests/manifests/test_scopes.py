"""Each key of `training` in turn: the id, a retry and the pods change as its `Scope` says, and no further."""

import json

import pytest

from tests.config.helpers import nested
from tests.manifests.helpers import config
from tests.support import merged
from tfeks.config.loading import stored_run
from tfeks.config.run import TrainingSpec
from tfeks.manifests import run_objects

BASE = {"source": False, "command": "python -m a", "hyperparameters": {"a": 1}, "secretEnv": {"URL": "hunter2"}}
POOLS = {"pools": {"other": {"instanceType": "g5.xlarge"}}}
VALUES = {
    "name": "other",
    "strategy": "all-reduce",
    "exact": False,
    "nccl": False,
    "image": "other:1",
    "source": "examples/tfjob",
    "command": "python -m b",
    "shell": True,
    "setup": "true",
    "requirements": ["six"],
    "hyperparameters": {"a": 2},
    "hyperparameterFlags": True,
    "env": {"A": "1"},
    "secretEnv": {"TOKEN": "hunter3"},
    "worker.replicas": 1,
    "worker.gpus": 0,
    "worker.resources": {"requests": {"cpu": 1}},
    "worker.command": "python -m b",
    "parameterServer.replicas": 2,
    "parameterServer.resources": {"limits": {"cpu": 2}},
    "parameterServer.command": "python -m b",
    "chief.replicas": 0,
    "evaluator.replicas": 1,
    "evaluator.command": "python -m b",
    "data": ["images"],
    "podTemplate": {"spec": {"containers": [{"name": "worker", "workingDir": "/app"}]}},
    "pool": "other",
    "nodeSelector": {"a": "b"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
    "imagePullSecrets": ["registry"],
    "backoffLimit": 0,
    "restartPolicy": "OnFailure",
    "successPolicy": "Lead",
    "timeouts": {"stall": "90s"},
    "priority": "low",
    "notify": "URL",
    "wait": True,
    "resumeFrom": "digits-00000000",
    "sweep": {"a": [2]},
    "search.samples": 1,
    "search.seed": 1,
    "search.metric": "score",
    "search.mode": "min",
    "search.earlyStop": True,
    "budgetUsd": 1000,  # more than the time limit allows: a smaller one is stored as that limit
}
NEEDS = {
    "exact": {"strategy": "keras"},
    "nccl": {"strategy": "keras"},
    "evaluator.command": {"evaluator": {"replicas": 1}},
}
EACH_KEY = pytest.mark.parametrize("path", [path for path in TrainingSpec.scopes() if path != "enabled"])


def before_and_after(path):
    assert path in VALUES, f"add a value for {path} that is not its default"
    before = merged(BASE, NEEDS.get(path, {}))
    after = merged(before, nested(**{path: VALUES[path]}))
    return [config(cluster=POOLS, training=keys).run for keys in (before, after)]


def objects(spec, run=None):
    (only,) = run_objects(spec, *filter(None, [run]))[1]
    return only


def launch(spec, run=None):
    return json.loads(objects(spec, run).launch["data"]["launch.json"])


def differing(first, second):
    return {name for name in first | second if first.get(name) != second.get(name)}


def pods(spec, run):
    """What this run's pods would be and be told. The ConfigMaps' names follow from that, and from the code."""
    job = objects(spec, run).job["spec"]
    pod = job["template"]["spec"]
    pod["volumes"] = [each for each in pod["volumes"] if "projected" not in each]
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        container["volumeMounts"] = [each for each in container["volumeMounts"] if each["name"] != "code"]
    return job, launch(spec, run) | {"budget_seconds": None}


@EACH_KEY
def test_the_id_changes_as_declared(path):
    declared = TrainingSpec.scopes()[path].id
    before, after = (objects(spec).run for spec in before_and_after(path))
    assert (before.id != after.id) == bool(declared)
    if isinstance(declared, tuple):
        first, second = (run.settings | {"name": run.id.rpartition("-")[0]} for run in (before, after))
        assert differing(first, second) & set(declared)


@EACH_KEY
def test_the_keys_for_a_retry_change_as_declared_and_give_the_same_pods_again(path):
    before, after = before_and_after(path)
    stored, run = launch(after), objects(after).run
    changed = differing(launch(before)["keys"], stored["keys"])
    assert changed == ({path.partition(".")[0]} if TrainingSpec.scopes()[path].retry else set())
    again = stored_run(stored["keys"], stored["settings"], after.code.archive if after.code else b"", after.platform)
    assert pods(again, run) == pods(after, run)


@EACH_KEY
def test_the_pods_are_replaced_as_declared_and_stay_only_if_they_would_be_the_same(path):
    before, after = before_and_after(path)
    replaced = before.training.pod_settings() != after.training.pod_settings()
    assert replaced == TrainingSpec.scopes()[path].pods
    assert replaced or pods(after, objects(before).run) == pods(before, objects(before).run)


def test_enabled_decides_only_whether_there_is_a_run():
    on, off = (config(training=BASE | {"enabled": enabled}).run for enabled in (True, False))
    assert (len(run_objects(on)[1]), run_objects(off)[1]) == (1, [])
    assert on.training.retry_keys() == off.training.retry_keys()
    assert on.training.pod_settings() == off.training.pod_settings()
