"""A run is rebuilt from what it has stored, by this release or by an earlier one."""

import json

import pytest

from tests.manifests.helpers import config
from tests.support import REPOSITORY
from tfeks.config import PlatformInfo
from tfeks.config.loading import stored_run
from tfeks.manifests import Run, build, run_objects, team

EARLIER = REPOSITORY / "tests/fixtures/launch-822ed6d"
OF_THE_RELEASE = {"keys", "first_sound_keras", "keras_upgrade", "usd_per_hour"}
UNSTORED = {"nccl": True, "chief": {}, "evaluator": {"replicas": 0}, "podTemplate": {}}


@pytest.mark.parametrize("name", ["defaults", "keras", "roles"])
def test_a_run_of_822ed6d_is_retried_with_the_values_that_it_had(name):
    """Each fixture is the launch.json that 822ed6d rendered. It stored none of UNSTORED unless the user had set it."""
    old = json.loads((EARLIER / f"{name}.json").read_text())
    platform = config(training={"secretEnv": {"URL": "hunter2"}}).run.platform
    spec = stored_run(old["keys"], old["settings"], b"", platform)
    (again,) = run_objects(spec, Run(old["id"], old["trial"], old["settings"]))[1]
    new = json.loads(again.launch["data"]["launch.json"])
    assert new["keys"].items() >= (UNSTORED | old["keys"]).items()
    assert {key: new[key] for key in old.keys() - OF_THE_RELEASE}.items() <= old.items()


IN_THE_IMAGE = {
    "source": False,
    "evaluator": {"replicas": 1},
    "podTemplate": {"spec": {"containers": [{"name": "worker", "workingDir": "/app"}]}},
}


@pytest.mark.parametrize("more", [{}, IN_THE_IMAGE])
def test_stored_run_and_the_published_platform_give_the_same_job_again(more):
    worker = {"gpus": 1, "resources": {"requests": {"cpu": "1500m", "memory": "1.1Gi"}}, "command": "python train.py w"}
    keys = {"worker": worker, "budgetUsd": 9, "priority": "low", "tolerations": [{"key": "a", "operator": "Exists"}]}
    keys |= {"hyperparameters": {"share": 1.0, "version": "1.10"}, "hyperparameterFlags": "argparse"}
    keys |= {"secretEnv": {"URL": "hunter2"}, "notify": "URL", "timeouts": {"stall": "90s"}}
    original = config(training=keys | more)
    made = build(original)
    (first,), published = made.runs, made.team[0]["data"][team.PLATFORM_FILE]
    launch = json.loads(first.launch["data"]["launch.json"])
    archive = original.run.code.archive if original.run.code else b""
    spec = stored_run(launch["keys"], launch["settings"], archive, PlatformInfo.from_json(published))
    (again,) = run_objects(spec, Run(launch["id"], launch["trial"], launch["settings"]))[1]
    assert again.hyperparameters == first.hyperparameters
    assert ('"share": 1.0, "version": "1.10"' in again.hyperparameters["data"]["hyperparameters.json"]) == bool(more)
    for job in (first.job, again.job):
        del job["spec"]["template"]["spec"]["volumes"]  # their names tell the budget from a timeout
    assert again.job == first.job
    assert "hunter2" not in json.dumps(made.objects)
