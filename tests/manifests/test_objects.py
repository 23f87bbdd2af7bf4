"""Relations among the rendered objects."""

import json

import pytest
import yaml

from tests.manifests import schema
from tests.manifests.helpers import config, workload
from tests.support import AWKWARD
from tfeks.agent import layout
from tfeks.config import PlatformInfo
from tfeks.manifests import team, tensorboard

EVERYTHING = {
    "storage": {"datasets": {"Images": "s3://bucket/images"}},
    "training": {
        "secretEnv": {"TOKEN": "hunter2"},
        "tolerations": [{"key": "a", "value": "b", "effect": "NoExecute", "tolerationSeconds": 5}],
        "imagePullSecrets": [{"name": "registry"}],
        "worker": {"replicas": 1},
        "sweep": {"rate": [1, 2]},
    },
    "tensorboard": {"enabled": True, "ingress": {"host": "tb.example.com", "tlsSecret": "tls"}},
    "serving": {"run": "digits-1a2b3c4d", "ingress": {"host": "model.example.com"}},
}
EXISTING = {"cluster": {"existing": {"context": "kind"}}, "storage": {"accessMode": "ReadWriteOnce"}}


def pod(**training):
    return workload(**training).runs[0].job["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "raw", [{}, EVERYTHING, EXISTING, {"training": {"restartPolicy": "OnFailure", "source": False}}]
)
def test_objects_pass_the_strict_schema(raw):
    for item in workload(raw).objects:
        schema.check(item)


def test_schema_check_refuses_an_unknown_field():
    job = workload().runs[0].job
    job["spec"]["succesPolicy"] = {}
    with pytest.raises(Exception, match="succesPolicy"):
        schema.check(job)


def test_everything_that_a_pod_names_is_rendered_before_its_job():
    made = set()
    for item in workload(EVERYTHING).objects:
        made.add((item["kind"], item["metadata"]["name"]))
        if item["kind"] == "Job":
            spec = item["spec"]["template"]["spec"]
            named = {("Service", spec["subdomain"]), ("ServiceAccount", spec["serviceAccountName"])}
            for volume in spec["volumes"]:
                named |= {("ConfigMap", s["configMap"]["name"]) for s in volume.get("projected", {}).get("sources", [])}
                if "persistentVolumeClaim" in volume:
                    named.add(("PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"]))
            assert len(named) == 11
            assert named <= made


def test_only_a_runs_own_pods_may_reach_it():
    first, second = workload(EVERYTHING).runs
    policy = first.network_policy["spec"]
    ((source,),) = (rule["from"] for rule in policy["ingress"])
    for labels in (
        policy["podSelector"]["matchLabels"],
        source["podSelector"]["matchLabels"],
        first.service["spec"]["selector"],
    ):
        assert labels.items() <= first.job["spec"]["template"]["metadata"]["labels"].items()
        assert not labels.items() <= second.job["spec"]["template"]["metadata"]["labels"].items()


def test_gpus_go_to_the_worker_and_not_to_the_sidecar():
    spec = pod()
    (worker,), (sidecar,) = spec["containers"], spec["initContainers"]
    assert (worker["name"], sidecar["name"], sidecar["restartPolicy"]) == ("worker", "parameter-server", "Always")
    assert worker["resources"]["requests"]["nvidia.com/gpu"] == worker["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert "nvidia.com/gpu" not in sidecar["resources"]["limits"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in sidecar["env"]
    assert "initContainers" not in pod(strategy="all-reduce")


def test_small_cpu_run_stays_off_the_gpu_nodes():
    small = {"requests": {"cpu": "250m", "memory": "1Gi"}}
    spec = pod(strategy="all-reduce", worker={"gpus": 0, "resources": small})
    assert spec["nodeSelector"] != pod()["nodeSelector"]
    assert "tolerations" not in spec


def test_job_fails_on_the_launchers_fatal_status_and_overlooks_disruptions():
    rules = workload().runs[0].job["spec"]["podFailurePolicy"]["rules"]
    assert {rule["action"] for rule in rules} == {"FailJob", "Ignore"}
    assert [rule["onExitCodes"]["values"] for rule in rules if rule["action"] == "FailJob"] == [[layout.FATAL]]


def test_independent_workers_must_all_succeed():
    assert "successPolicy" not in workload(strategy="independent").runs[0].job["spec"]


def test_a_members_tensorboard_gets_the_stacks_image_from_the_platforms_description():
    described = team.platform_info(config(tensorboard={"image": "example.com/board:1"}).run.platform)
    job = tensorboard.job(PlatformInfo.from_json(described["data"][team.PLATFORM_FILE]), "board", "runs", 60)
    assert [each["image"] for each in job["spec"]["template"]["spec"]["containers"]] == ["example.com/board:1"]
    assert "tensorboard" not in team.platform_info(config().run.platform)["data"][team.PLATFORM_FILE]


def test_adding_a_sweep_value_leaves_the_other_trials_alone():
    before = workload(worker={"replicas": 1}, sweep={"a": [1, 2], "b": ["x", "y"]}).runs
    after = workload(worker={"replicas": 1}, sweep={"b": ["y", "x"], "a": [3, 1, 2]}).runs
    assert (len(before), len(after)) == (4, 6)
    assert all(trial in after for trial in before)


def test_manifests_do_not_grow_with_the_workers():
    def size(workers):
        return len(json.dumps(workload(EXISTING | {"training": {"worker": {"replicas": workers}}}).objects))

    assert size(256) - size(2) < 20


def test_render_prints_the_objects_exactly_and_no_secret(local):
    texts = [*AWKWARD, "y", "1e-3", "0o7", "\x85\u2028", " \n ", "a\r\nb"]
    training = {"env": {f"V{n}": text for n, text in enumerate(texts)}, "secretEnv": {"TOKEN": "hunter2"}}
    (local.directory / "Pulumi.dev.yaml").write_text(
        yaml.safe_dump({"config": {"aws:region": "us-west-2", "tfeks:training": training}}, default_style='"')
    )
    assert local.rendered() == workload(**training).objects
    done = local.in_process("render")
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(("image", "gpus", "asks"), [("python:3.12", 1, 1), ("python:3.12", 0, 0), ("me/mine:1", 1, 0)])
def test_only_a_plain_images_gpu_container_asks_for_the_drivers_libraries(image, gpus, asks):
    spec = pod(image=image, worker={"gpus": gpus})
    wanted = {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}
    assert [each["env"].count(wanted) for each in (*spec["containers"], *spec["initContainers"])] == [asks, 0]


def test_a_lasting_tensorboard_seldom_walks_efs():
    (container,) = workload({"tensorboard": {"enabled": True}}).tensorboard.deployment["spec"]["template"]["spec"][
        "containers"
    ]
    assert "--reload_interval=120" in container["command"]
