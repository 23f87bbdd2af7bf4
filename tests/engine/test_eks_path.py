"""The real engine takes the EKS stack through its life. AWS is a stand-in."""

import json
import re

from tests.engine.journal import assert_in_order
from tests.engine.project import Project

CONFIG = {
    "aws:region": "us-west-2",
    "tfeks:storage": {"datasets": {"images": "s3://bucket/train"}},
    "tfeks:tensorboard": {"enabled": True},
    "tfeks:ci": {"githubRepository": "owner/name"},
}


def test_the_stack_is_made_in_order_stays_put_and_is_destroyed_in_reverse(project):
    project.configure(CONFIG)
    project.pulumi("config", "set", "--secret", "--path", "tfeks:training.secretEnv.TOKEN", "hunter2")
    project.env |= {"STANDIN_ZONES": "bcd", "AWS_PROFILE": "laptop"}
    preview = project.preview()
    assert project.journal() == []

    log = project.up().stdout
    created = project.journal()
    assert len(created) > 50
    assert {entry["urn"] for entry in created} <= {step["urn"] for step in preview["steps"]}
    public = json.dumps([preview, log, project.state(), created])
    assert "hunter2" not in public and "aHVudGVyMg" not in public
    assert json.loads(project.pulumi("stack", "output", "--json").stdout)["kubeconfig"] == "[secret]"

    # As for a pull request: no profile. AWS now has newer add-ons, and a new zone that sorts first.
    del project.env["AWS_PROFILE"]
    project.env |= {"STANDIN_ZONES": "dacb", "STANDIN_ACCOUNT": json.dumps({"addon_build": 2, "busy_nodes": 3})}
    assert project.changes() == []

    project.pulumi("config", "set", "--path", "tfeks:cluster.gpuNodes.maxSize", "8")
    (resized,) = (step for step in project.preview()["steps"] if step["op"] != "same" and "aws:" in step["urn"])
    assert resized["op"] == "update"
    assert resized["newState"]["inputs"]["scalingConfig"] == {"minSize": 0, "desiredSize": 3, "maxSize": 8}

    file_system = project.outputs()["file_system_id"]
    project.destroy()
    deleted = project.journal()[len(created) :]
    for chain in (
        ("Route", "NodeGroup", "addons-coredns", "Job"),
        ("RolePolicyAttachment", "Job"),
        ("LogGroup", "Cluster", "cluster-vpc-cni", "NodeGroup"),
        ("MountTarget", "Job"),
        ("AccessPoint", "PersistentVolumeClaim", "Job"),
    ):
        assert_in_order(created, *chain)
        assert_in_order(deleted, *reversed(chain))
    left = {entry["urn"] for entry in created} - {entry["urn"] for entry in deleted}
    assert {urn.split("::")[2].rpartition(":")[2] for urn in left} == {
        *("FileSystem", "BackupPolicy", "OpenIdConnectProvider")
    }

    again = project.preview()
    assert any(f"reusing {file_system}" in each["message"] for each in again["diagnostics"])
    assert not [step for step in again["steps"] if re.search(":(FileSystem|OpenIdConnectProvider)::", step["urn"])]


def test_a_first_update_that_failed_halfway_is_continued(project):
    project.configure({"aws:region": "us-west-2", "tfeks:storage": {"onDestroy": "delete"}})
    project.env["STANDIN_FAILING"] = "eks:NodeGroup"
    assert project.up(check=False).returncode
    assert {"Cluster", "FileSystem"} <= {entry["type"].rpartition(":")[2] for entry in project.journal()}
    assert {op for op, kind, _ in project.changes() if kind.startswith("aws:")} == {"create"}


def test_a_misspelt_key_is_refused_in_plain_words(tmp_path):
    project = Project(tmp_path)
    project.configure({"aws:region": "us-west-2", "tfeks:trainig": {"name": "mine"}})
    done = project.up(check=False)
    assert done.returncode and project.journal() == []
    assert "tfeks:trainig: unknown key. Did you mean training?" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
