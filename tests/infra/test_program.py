"""What `__main__.py` reads, submits and exports."""

import json
import shutil
import socket
import subprocess
import sys

import kubernetes_validate
import pytest
from tfeks.infra.previous.kept_jobs import SETTINGS

from tests.engine.standins.values import decode, is_secret
from tests.infra.mocks import MAIN, REGION, first, run, stored
from tfeks import cost, manifests
from tfeks.config import from_pulumi

EXISTING = {"tfeks:cluster": {"existing": {"context": "kind"}}}
RICH = {
    "tfeks:training": {
        "sweep": {"learning_rate": [0.1, 0.2]},
        "worker": {"replicas": 1},
        "env": {"snake_case": "$(HOME)"},
        "nodeSelector": {"api_version": "x"},
    },
    "tfeks:tensorboard": {"enabled": True, "ingress": {"host": "example.test"}},
}
DATASETS = {"tfeks:storage": {"datasets": {"images": "s3://bucket/train"}}}


def key(item: dict) -> tuple[str, str]:
    return item["kind"], item["metadata"]["name"]


@pytest.mark.parametrize("values", [REGION, REGION | RICH | DATASETS, EXISTING | RICH], ids=["eks", "rich", "existing"])
def test_a_new_stack_gets_the_rendered_objects(values):
    submitted = [each.inputs for each in run(values).objects() if "tfeks:index:Training$" in each.urn]
    rendered = manifests.build(from_pulumi(values, MAIN.parent)).objects
    for job in (each for each in submitted if each["kind"] == "Job"):
        del job["metadata"]["annotations"][SETTINGS]  # Pulumi's note to its next update
    assert sorted(submitted, key=key) == sorted(rendered, key=key)


@pytest.mark.parametrize("version", ["1.34", "1.36"])
def test_addon_objects_and_volumes_pass_strict_validation(version):
    result = run(REGION | DATASETS | {"tfeks:cluster": {"version": version}, "tfeks:ci": {"githubRepository": "a/b"}})
    objects = [each.inputs for each in result.objects() if "tfeks:index:Training$" not in each.urn]
    assert {"DaemonSet", "Deployment", "PersistentVolume", "ClusterRole"} <= {each["kind"] for each in objects}
    for each in objects:
        kubernetes_validate.validate(each, version, strict=True)


def test_the_outputs_name_what_was_made():
    result = first()
    outputs, job = result.outputs, result.one("kubernetes:Job")
    assert outputs["job_names"] == [outputs["job_name"]] == [job["metadata"]["name"]]
    assert outputs["namespace"] == job["metadata"]["namespace"]
    assert {"name": "TFEKS_RUN_DIR", "value": outputs["run_dir"]} in job["spec"]["template"]["spec"]["containers"][0][
        "env"
    ]
    assert outputs["config_map"] == result.one("kubernetes:ConfigMap", "hyperparameters")["metadata"]["name"]
    assert outputs["persistent_volume_claim"] == result.one("kubernetes:PersistentVolumeClaim")["metadata"]["name"]
    assert outputs["cluster_name"] == result.one("eks:Cluster")["name"]
    assert outputs["file_system_id"] == result.one("aws:FileSystem").outputs["id"]
    handle = result.one("kubernetes:PersistentVolume")["spec"]["csi"]["volumeHandle"]
    assert handle.split("::") == [outputs["file_system_id"], result.one("aws:AccessPoint").outputs["id"]]
    assert outputs["cost"]["worst_case_usd"] == cost.estimate(from_pulumi(REGION, MAIN.parent)).worst_case_usd


def test_with_training_off_there_is_a_volume_and_no_job():
    result = run(REGION | {"tfeks:training": {"enabled": False}})
    assert result.all("kubernetes:PersistentVolumeClaim") and not result.all("kubernetes:Job")
    assert result.outputs["job_names"] == []


def test_bad_configuration_is_refused_before_any_resource():
    result = run(REGION | {"tfeks:trainig": {}, "tfeks:storage": {"size": "8GB"}})
    assert "tfeks:trainig" in result.refusal and "storage.size" in result.refusal
    assert not result.resources


@pytest.mark.parametrize(
    "values",
    [REGION | {"tfeks:cluster": {"name": "a", "parked": parked}} for parked in (False, True)]
    + [EXISTING | {"tfeks:training": {"enabled": enabled}} for enabled in (False, True)],
    ids=str,
)
def test_deploy_does_what_the_program_spells_out(tmp_path, values):
    (tmp_path / "__main__.py").write_text(
        "import pathlib, pulumi\n"
        "from tfeks.infra import deploy, load_config\n"
        "for name, value in deploy(load_config(pathlib.Path())).items():\n"
        "    pulumi.export(name, value)\n"
    )
    made = [run(values), run(values, main=tmp_path / "__main__.py")]
    spelt, called = ((each.exports, {urn: item.inputs for urn, item in each.resources.items()}) for each in made)
    assert spelt == called and all(spelt)


def test_the_state_is_read_once():
    asked = [token for token, _ in first().invokes if token.startswith("pulumi:")]
    assert asked == ["pulumi:pulumi:readStackOutputs", "pulumi:pulumi:readStackResourceOutputs"]


def test_a_new_run_is_not_declared_while_the_cluster_cannot_say_whether_it_was_submitted(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    values, cloud = stored("0.2-plain")
    values["tfeks:training"]["name"] = "another"
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        kubeconfig = {
            "current-context": "eks",
            "contexts": [{"name": "eks", "context": {"cluster": "eks"}}],
            "clusters": [{"name": "eks", "cluster": {"server": f"http://127.0.0.1:{refusing.getsockname()[1]}"}}],
        }
        provider = {"type": "pulumi:providers:kubernetes", "outputs": {"kubeconfig": json.dumps(kubeconfig)}}
        cloud.state[first().one("pulumi:kubernetes").urn] = provider
        update, preview = run(values, cloud), run(values, cloud, preview=True)
    doubt = "cannot tell whether `tfeks submit` has started another-"
    assert doubt in update.refusal and "cannot reach the cluster" in update.refusal
    assert not update.all("kubernetes:Job")
    assert preview.refusal is None and any(doubt in each for each in preview.warnings)


def test_the_components_load_under_one_name():
    done = subprocess.run([sys.executable, "-c", "import infra"], cwd=MAIN.parent, capture_output=True, text=True)
    assert "Import tfeks's components from `tfeks.infra`" in done.stderr


def test_keys_are_also_read_from_the_environment(monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps({"tfeks:trainig": "{}"}))
    assert "tfeks:trainig" in run(REGION).refusal


def test_warnings_are_logged():
    result = run(REGION | {"tfeks:cluster": {"gpuNodes": {"minSize": 1}}})
    assert any(warning.startswith("cluster.gpuNodes.minSize") for warning in result.warnings)


def test_paths_are_relative_to_the_project_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("print()")
    monkeypatch.chdir("/")
    existing = {"context": "kind", "kubeconfig": "clusters/kind.yaml"}
    values = {"tfeks:cluster": {"existing": existing}, "tfeks:training": {"source": "code"}}
    result = run(values, main=shutil.copy(MAIN, tmp_path))
    provider = result.one("pulumi:kubernetes")
    assert (provider["context"], provider["kubeconfig"]) == ("kind", str(tmp_path / "clusters/kind.yaml"))
    assert {each.request.provider.rpartition("::")[0] for each in result.objects()} == {provider.urn}
    assert is_secret(result.exports["kubeconfig"])


def test_an_existing_cluster_does_not_load_the_large_parts_of_the_aws_sdk():
    script = f"import sys; from tests.infra.mocks import run; print(len(run({EXISTING}).objects()), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", script], cwd=MAIN.parent, text=True).split()
    assert int(count) and not {"pulumi_aws.ec2.vpc", "pulumi_aws.eks.addon", "pulumi_aws.iam.role"} & set(modules)


def test_secret_values_travel_only_as_pulumi_secrets():
    result = run(EXISTING | {"tfeks:training": {"secretEnv": {"TOKEN": "hunter2"}}})
    (holder,) = (each for each in result.resources.values() if "hunter2" in json.dumps(each.inputs))
    assert holder.kind == "kubernetes:Secret" and is_secret(decode(holder.request.object)["stringData"])
    assert holder.urn in result.needs(result.one("kubernetes:Job"))


@pytest.mark.parametrize("wait", [False, True])
def test_up_waits_for_the_run_only_if_asked_but_always_for_its_deletion(wait):
    job = run(EXISTING | {"tfeks:training": {"wait": wait}}).one("kubernetes:Job")
    annotations = job["metadata"].get("annotations", {})
    assert ("'Complete'" in annotations["pulumi.com/waitFor"]) == wait
    assert "pulumi.com/skipAwait" not in annotations
    assert int(job.request.customTimeouts.create.removesuffix("s")) > job["spec"]["activeDeadlineSeconds"]


def test_the_components_work_in_another_program(tmp_path):
    (tmp_path / "__main__.py").write_text(
        "from pathlib import Path\n"
        "from tfeks.config import parse\n"
        "from tfeks.infra import Platform, Training\n"
        "config = parse({'training': {'name': 'mine'}}, Path(__file__).parent, 'us-west-2')\n"
        "platform = Platform('ml', config)\n"
        "Training('ml', config, platform.provider, volumes=platform.volumes, needs=platform.ready)\n"
    )
    result = run({}, main=tmp_path / "__main__.py")
    assert result.one("kubernetes:Job")["metadata"]["name"].startswith("mine-")
    assert result.one("eks:ManagedNodeGroup", "gpu").urn in result.needs(result.one("kubernetes:Job"))
