"""Which Jobs an update leaves as they are. tests/engine/test_upgrade.py shows that the real engine agrees."""

from dataclasses import replace

import pytest
from tfeks.infra.previous import Previous, kept_jobs

from tests.infra.edits import BASE, EDITS, NOT_FOR_PODS
from tests.support import REPOSITORY, merged
from tfeks.config import parse
from tfeks.manifests import build


def declared(edit: dict, made: list[dict], takes_share: bool = True):
    config = parse(merged(BASE, edit), REPOSITORY, "us-west-2")
    config = replace(config, run=replace(config.run, takes_share=takes_share))
    state = {f"tfeks:index:{n}": {"type": "", "outputs": {"__inputs": each}} for n, each in enumerate(made)}
    workload = build(config)
    return kept_jobs.as_declared(config.run, workload.runs[0], Previous({}, state)), workload.files


def is_kept(before: dict, after: dict, takes_share: bool = False) -> bool:
    """Whether the Job of `before`, made by a release with another pod template, stays for `after`."""
    old, files = declared(before, [], takes_share)
    old.job["spec"]["template"]["spec"]["hostname"] = "earlier"
    new, _ = declared(after, [old.job, *old.objects.supporting, *files])
    assert new.job["metadata"]["name"] == old.job["metadata"]["name"]
    return "hostname" in new.job["spec"]["template"]["spec"]


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_a_change_of_the_users_replaces_the_pods(edit):
    assert not is_kept({}, edit) and is_kept(edit, edit)


def test_a_change_that_does_not_concern_the_pods_leaves_them():
    assert is_kept({}, NOT_FOR_PODS)


def nodes(instance_type: str) -> dict:
    return {"cluster": {"gpuNodes": {"instanceType": instance_type}}}


def test_a_job_with_the_fixed_defaults_is_not_replaced_for_its_share():
    assert is_kept(nodes("p4d.24xlarge"), nodes("p4d.24xlarge"))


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
def test_a_job_is_replaced_if_its_pods_have_become_too_large(before, after, kept):
    assert is_kept(before, after, takes_share=True) == kept


def test_the_note_on_a_job_is_the_same_in_every_release():
    """Another digest would restart the ended runs of every stack that is upgraded."""
    assert declared({}, [])[0].job["metadata"]["annotations"][kept_jobs.SETTINGS] == "5db4d884"
