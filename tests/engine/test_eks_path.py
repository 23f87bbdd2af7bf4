"""The real engine takes the EKS stack through its life. AWS and the cluster are stand-ins."""

import json

from tests.engine.project import Project

CONFIG = {
    "aws:region": "us-west-2",
    "tfeks:storage": {"datasets": {"images": "s3://bucket/train"}},
    "tfeks:tensorboard": {"enabled": True},
    "tfeks:ci": {"githubRepository": "owner/name"},
}


def assert_in_order(journal: list[dict], *kinds: str) -> None:
    """All of each kind are finished before any of the next is begun."""
    groups = [[entry for entry in journal if entry["type"].endswith(f":{kind}")] for kind in kinds]
    for kind, earlier, later in zip(kinds, groups, groups[1:], strict=False):
        assert max(entry["finished"] for entry in earlier) <= min(entry["started"] for entry in later), kind


def test_the_stack_is_made_in_order_stays_put_and_is_destroyed_in_reverse(tmp_path):
    project = Project(tmp_path)
    project.configure(CONFIG)
    project.pulumi("config", "set", "--secret", "--path", "tfeks:training.secretEnv.TOKEN", "hunter2")
    project.env["STANDIN_ZONES"] = "bcd"
    preview = project.preview()
    assert project.journal() == []

    log = project.up().stdout
    created = project.journal()
    assert len(created) > 50
    assert {entry["urn"] for entry in created} <= {step["urn"] for step in preview["steps"]}
    public = json.dumps([preview, log, project.state(), created])
    assert "hunter2" not in public and "aHVudGVyMg" not in public
    assert "get-token" not in project.pulumi("stack", "output").stdout

    # AWS now lists its zones in another order, with a new one that sorts first.
    project.env["STANDIN_ZONES"] = "dacb"
    assert project.changes() == []

    project.destroy()
    deleted = project.journal()[len(created) :]
    for chain in (
        ("Route", "NodeGroup", "Addon", "Job"),
        ("RolePolicyAttachment", "Job"),
        ("LogGroup", "Cluster", "NodeGroup"),
        ("MountTarget", "Job"),
        ("AccessPoint", "PersistentVolumeClaim", "Job"),
    ):
        assert_in_order(created, *chain)
        assert_in_order(deleted, *reversed(chain))
    left = {entry["urn"] for entry in created} - {entry["urn"] for entry in deleted}
    assert {urn.split("::")[2].rpartition(":")[2] for urn in left} == {
        *("FileSystem", "BackupPolicy", "OpenIdConnectProvider")
    }


def test_a_misspelt_key_is_refused_in_plain_words(tmp_path):
    project = Project(tmp_path)
    project.configure({"aws:region": "us-west-2", "tfeks:trainig": {"name": "mine"}})
    done = project.up(check=False)
    assert done.returncode and project.journal() == []
    assert "tfeks:trainig: unknown key. Did you mean training?" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
