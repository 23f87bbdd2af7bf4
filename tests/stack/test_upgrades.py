"""Which Jobs an update leaves as they are. tests/engine/test_upgrade.py shows that the real engine agrees."""

from dataclasses import replace

import pytest

from tests.support import REPOSITORY, merged
from tfeks.config import parse
from tfeks.infra import state, upgrades
from tfeks.manifests import build

BASE = {"training": {"source": False, "worker": {"replicas": 1}, "hyperparameters": {"rate": 1}}}
EDITS = [
    {"training": {"budgetUsd": 50}},
    {"training": {"backoffLimit": 9}},
    {"training": {"restartPolicy": "OnFailure"}},
    {"training": {"successPolicy": "AllWorkers"}},
    {"training": {"timeouts": {"total": "48h"}}},
    {"training": {"timeouts": {"finish": "1h"}}},
    {"training": {"worker": {"replicas": 2}}},
    {"training": {"worker": {"gpus": 0}}},
    {"training": {"parameterServer": {"resources": {"limits": {"memory": "3Gi"}}}}},
    {"training": {"tolerations": [{"key": "spot", "operator": "Exists"}]}},
    {"training": {"imagePullSecrets": ["registry"]}},
    {"training": {"secretEnv": {"TOKEN": "value"}}},
    {"training": {"sweep": {"rate": [1]}}},
    {"storage": {"datasets": {"images": "s3://bucket/train"}}},
]
FIRST_RELEASE = pytest.mark.parametrize("noted", [True, False], ids=["later release", "first release"])


def submission(monkeypatch, edit: dict, submitted: list[dict], takes_share: bool = True):
    config = parse(merged(BASE, edit), REPOSITORY, "us-west-2")
    config = replace(config, run=replace(config.run, takes_share=takes_share))
    monkeypatch.setattr(state, "read", lambda: state.State([("", {"__inputs": each}) for each in submitted]))
    workload = build(config)
    return upgrades.Previous().submission(config.run, workload.runs[0]), workload.files


def is_kept(monkeypatch, before: dict, after: dict, noted: bool, takes_share: bool = False) -> bool:
    """Whether the Job of `before`, made by a release with another pod template, stays for `after`."""
    old, files = submission(monkeypatch, before, [], takes_share)
    old.job["spec"]["template"]["spec"]["hostname"] = "earlier"
    if not noted:
        del old.job["metadata"]["annotations"][upgrades.SETTINGS]
    new, _ = submission(monkeypatch, after, [old.job, *old.supporting, *files])
    assert new.job["metadata"]["name"] == old.job["metadata"]["name"]
    return "hostname" in new.job["spec"]["template"]["spec"]


@FIRST_RELEASE
@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_a_change_of_the_users_replaces_the_pods(monkeypatch, edit, noted):
    assert not is_kept(monkeypatch, {}, edit, noted)
    new_key = "successPolicy" in str(edit) or "finish" in str(edit)
    assert is_kept(monkeypatch, edit, edit, noted) == (noted or not new_key)


@FIRST_RELEASE
def test_a_change_that_does_not_concern_the_pods_leaves_them(monkeypatch, noted):
    edit = {"training": {"wait": True}, "cluster": {"gpuNodes": {"maxSize": 8}}, "tensorboard": {"enabled": True}}
    assert is_kept(monkeypatch, {}, edit, noted)


def nodes(instance_type: str) -> dict:
    return {"cluster": {"gpuNodes": {"instanceType": instance_type}}}


@FIRST_RELEASE
def test_a_job_with_the_fixed_defaults_is_not_replaced_for_its_share(monkeypatch, noted):
    assert is_kept(monkeypatch, nodes("p4d.24xlarge"), nodes("p4d.24xlarge"), noted)


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        (nodes("g5.2xlarge"), nodes("g5.2xlarge"), True),
        (nodes("g5.2xlarge"), nodes("g5.4xlarge"), True),
        (nodes("g4dn.xlarge"), nodes("g5.xlarge"), True),  # a little less memory
        (nodes("g5.2xlarge"), nodes("g5.xlarge"), False),
        (nodes("g5.2xlarge"), nodes("g5.2xlarge") | {"queue": {"quota": {"cpu": 4}}}, False),
    ],
)
def test_a_job_is_replaced_if_its_pods_have_become_too_large(monkeypatch, before, after, kept):
    assert is_kept(monkeypatch, before, after, noted=True, takes_share=True) == kept


def test_the_note_on_a_job_is_the_same_in_every_release(monkeypatch):
    """Another digest would restart the ended runs of every stack that is upgraded."""
    assert submission(monkeypatch, {}, [])[0].job["metadata"]["annotations"][upgrades.SETTINGS] == "5db4d884"
