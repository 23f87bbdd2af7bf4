"""A newer tfeks takes over a stack. It keeps what is there, and restarts a run only for a change of the user's."""

import json
import shutil

import pytest

from tests.cluster.harness.settings import CONTEXT
from tests.engine import released
from tests.engine.journal import assert_no_name_was_taken_twice
from tests.engine.project import REPOSITORY, Project

LASTING = ("aws:eks/cluster:Cluster", "aws:eks/nodeGroup:NodeGroup", "aws:efs/fileSystem:FileSystem")


def jobs(project: Project) -> dict[str, dict]:
    return {job["metadata"]["name"]: job for job in project.cluster.get("jobs", "--namespace=training")["items"]}


def uids(project: Project) -> dict[str, str]:
    return {name: job["metadata"]["uid"] for name, job in jobs(project).items()}


def mounted(job: dict) -> set[str]:
    volumes = job["spec"]["template"]["spec"]["volumes"]
    return {each["configMap"]["name"] for volume in volumes for each in volume.get("projected", {}).get("sources", ())}


def launcher(job: dict) -> str:
    (name,) = (each for each in mounted(job) if "launcher-" in each)
    return name


def assert_pods_find_their_files(project: Project) -> None:
    present = {each["metadata"]["name"]: each for each in project.cluster.get("cm", "--namespace=training")["items"]}
    for job in jobs(project).values():
        assert mounted(job) <= present.keys()
    # The commands look a run's launch.json up by its label.
    assert sum("launch.json" in each.get("data", {}) for each in present.values()) == len(jobs(project))


@pytest.mark.parametrize("release", released.COMMITS)
def test_a_project_of_an_earlier_release_keeps_its_cluster_nodes_data_and_run(project, release):
    released.init(project, release)
    with released.installed(project, release):
        project.up()
    program = project.directory / "__main__.py"
    program.write_text(program.read_text().replace("infra.stack", "tfeks.infra"))  # the changelog's step for 0.1
    made, outputs, (job,) = project.journal(), project.outputs(), jobs(project).values()
    lasting = {each["urn"]: each["id"] for each in made if each["type"] in LASTING}
    assert len(lasting) == 4

    deleted = [each["name"] for each in project.update() if each["op"] == "delete"]
    assert [name for name in deleted if "configmap-tfeks-watcher" not in name] == []  # it gets today's code
    assert {each["urn"]: each["id"] for each in project.state() if each["type"] in LASTING} == lasting
    kept = ("cluster_name", "file_system_id", "job_name", "run_dir", "kubeconfig", "config_map")
    assert {key: outputs[key] for key in kept}.items() <= project.outputs().items()
    assert uids(project) == {outputs["job_name"]: job["metadata"]["uid"]}
    assert_pods_find_their_files(project)
    shutil.copy(REPOSITORY / "__main__.py", program)
    assert project.changes() == []

    project.pulumi("config", "set", "--path", "tfeks:training.budgetUsd", "50")
    project.up()
    resumed = jobs(project)[outputs["job_name"]]
    assert launcher(resumed) != launcher(job)
    assert_pods_find_their_files(project)
    assert_no_name_was_taken_twice(project.journal())


def next_release(project: Project) -> None:
    """Installs a copy of tfeks with another launcher and another pod template."""
    copy = project.directory / "next-release"
    for package in ("infra", "tfeks", "examples"):
        shutil.copytree(REPOSITORY / package, copy / package)
    for path, old, new in (
        ("tfeks/agent/launcher/main.py", "def main(", "# A later release\ndef main("),
        ("tfeks/manifests/job.py", '"subdomain": ', '"terminationGracePeriodSeconds": 31, "subdomain": '),
    ):
        text = (copy / path).read_text()
        assert old in text
        (copy / path).write_text(text.replace(old, new))
    project.env["PYTHONPATH"] = str(copy)


def test_after_an_upgrade_only_new_and_changed_runs_get_new_pods(project):
    def up(**training) -> dict[str, dict]:
        cluster = {"existing": {"context": CONTEXT, "kubeconfig": str(project.cluster.kubeconfig)}}
        project.configure({"tfeks:cluster": cluster, "tfeks:training": {"worker": {"replicas": 1}, **training}})
        project.up()
        assert_pods_find_their_files(project)
        return jobs(project)

    ((name, first),) = up(sweep={"learning_rate": [1]}).items()
    project.refresh()
    next_release(project)
    grown = up(sweep={"learning_rate": [1, 2]})
    assert grown.pop(name)["metadata"]["uid"] == first["metadata"]["uid"]
    (added,) = grown.values()
    assert launcher(added) != launcher(first)
    assert added["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] == 31

    changed = up(sweep={"learning_rate": [1, 2]}, timeouts={"stall": "1h"})[name]
    assert launcher(changed) == launcher(added)
    assert changed["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] == 31
    assert launcher(first) not in json.dumps(project.cluster.get("cm", "--namespace=training"))


def test_a_cache_and_keep_warm_come_in_place_and_efa_replaces_only_its_pool(project):
    released.init(project, "0.2")
    project.configure(
        {
            "aws:region": "us-west-2",
            "tfeks:storage": {"datasets": {"a": "s3://near/a"}},
            "tfeks:cluster": {"pools": {"big": {"instanceType": "p4d.24xlarge"}}},
        }
    )
    with released.installed(project, "0.2"):
        project.up()
    for key, value in {"pools.big.efa": "true", "gpuNodes.keepWarm": "30m"}.items():
        project.pulumi("config", "set", "--path", f"tfeks:cluster.{key}", value)
    before, replaced = (
        uids(project),
        [name for op, kind, name in project.changes() if op == "replace" and kind in LASTING],
    )
    done = project.update()
    assert (replaced, uids(project)) == (["nodes-big_a"], before)
    assert [each["name"] for each in done if each["op"] == "delete" and each["type"] in LASTING] == ["nodes-big_a"]
    (tag,) = (each["inputs"] for each in project.state() if each["type"].endswith(":Tag"))
    (group,) = (each for each in project.state() if each["urn"].endswith(":NodeGroup::nodes-gpu"))
    assert [{"name": tag["autoscalingGroupName"]}] == group["outputs"]["resources"][0]["autoscalingGroups"]
    volumes = project.cluster.get("pv")["items"]
    assert [each["status"]["phase"] for each in volumes] == ["Bound"] * 2 and "cache /tmp" in json.dumps(volumes)
    assert_no_name_was_taken_twice(project.journal())
