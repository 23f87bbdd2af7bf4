"""`up` after `destroy` finds the stack's file system, and nobody else's."""

import pytest

from tests.infra.mocks import ACCOUNT, REGION, Cloud, Result, first, left, run
from tfeks.catalog.identities import OWNER_TAG, owner

pytestmark = pytest.mark.slow
A, B = "fs-0000000a", "fs-0000000b"
DELETE = REGION | {"tfeks:storage": {"onDestroy": "delete"}}


def reused(result: Result) -> str | None:
    (mounted,) = {each["fileSystemId"] for each in result.all("aws:MountTarget")}
    return None if result.all("aws:FileSystem") else mounted


def test_the_retained_file_system_is_reused_announced_once_and_found_in_every_later_life():
    second = run(REGION, first().destroyed())
    assert reused(second) == second.outputs["file_system_id"] == first().outputs["file_system_id"]
    assert [each for each in second.warnings if f"reusing {reused(second)}" in each]
    later = run(REGION, second.deployed())
    assert reused(later) == reused(second) and not later.warnings


def test_several_candidates_are_listed_and_an_id_settles_it():
    cloud = Cloud(resources=[left(A), left(B, owner=None), left("fs-0000000c", stack="prod")])
    refused = run(REGION, cloud)
    assert f"2 file systems: {A}, {B}." in refused.refusal and not refused.resources
    assert reused(run(REGION | {"tfeks:storage": {"fileSystemId": B}}, cloud)) == B


def test_a_deleted_file_system_that_the_tagging_api_still_lists_is_no_candidate():
    assert reused(run(REGION, Cloud(resources=[left(A)], deleted=[left(B)]))) == A


def test_a_file_system_in_use_is_left_alone_even_under_the_same_identity():
    second = run(REGION, first().deployed(state={}, last_outputs={}))
    assert reused(second) is None and not second.warnings


def test_a_colleagues_retained_file_system_is_named_and_left_alone():
    second = run(REGION, Cloud(resources=[left(A)], caller=f"arn:aws:iam::{ACCOUNT}:user/colleague"))
    assert reused(second) is None
    assert [each for each in second.warnings if f"storage.fileSystemId {A}" in each and "user/deployer" in each]


def test_a_file_system_without_an_owner_is_reused_with_a_caution():
    second = run(REGION, Cloud(resources=[left(A, owner=None)]))
    assert reused(second) == A and "names no owner" in second.warnings[0]


def test_a_failed_first_update_neither_adopts_nor_drops_the_file_system_it_created():
    assert reused(run(DELETE, run(DELETE).failed_after("FileSystem"))) is None


def test_a_failed_update_does_not_take_its_own_mount_targets_for_another_stacks():
    cloud = run(REGION, Cloud(resources=[left(A)])).failed_after("MountTarget")
    cloud.resources.append(left(A))
    assert reused(run(REGION, cloud)) == A


def test_a_found_file_system_is_never_deleted_and_the_user_is_told():
    second = run(DELETE, Cloud(resources=[left(A)]))
    assert reused(second) == A and any(f"delete does not apply to {A}" in each for each in second.warnings)


@pytest.mark.parametrize(("stack", "expected"), [("dev", A), ("prod", None)])
def test_removing_the_id_keeps_the_stacks_file_system_and_leaves_any_other(stack, expected):
    cloud = run(REGION | {"tfeks:storage": {"fileSystemId": A}}).deployed()
    cloud.resources.append(left(A, stack=stack))
    later = run(REGION, cloud)
    assert reused(later) == expected
    assert any(f"stops using {A}" in each for each in later.warnings) == (expected is None)


def test_a_failed_update_in_another_region_leaves_nothing_to_mount():
    cloud = run(REGION, Cloud(resources=[left(A)])).failed_after("MountTarget")
    assert reused(run({"aws:region": "us-east-2"}, Cloud(state=cloud.state))) is None


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("AWSReservedSSO_Admin_1a2b/ada", "AWSReservedSSO_Admin_1a2b/grace", False),
        ("AWSReservedSSO_Admin_1a2b/ada", "AWSReservedSSO_PowerUser_3c4d/ada", True),
        ("okta/ada@example.com", "okta/grace@example.com", False),
        ("deploy/botocore-session-1", "deploy/aws-go-sdk-2", True),
        ("deploy/session", "other/session", False),
    ],
)
def test_an_owner_is_a_person_where_aws_names_one(one, other, same):
    first_owner, second_owner = (owner(f"arn:aws:sts::{ACCOUNT}:assumed-role/{each}") for each in (one, other))
    assert (first_owner == second_owner) == same


def test_only_the_file_system_names_the_owner():
    # A new tag on a launch template would replace the nodes of every stack that exists.
    tagged = [each.kind for each in first().resources.values() if OWNER_TAG in str(each.inputs)]
    assert tagged == ["aws:FileSystem"]
