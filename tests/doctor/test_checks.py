"""Single checks, against paged, empty and denied replies."""

from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path

import pytest
from botocore.stub import Stubber

from tests.catalog import aws
from tfeks.catalog import versions
from tfeks.config import parse
from tfeks.config.platform import GpuNodes
from tfeks.doctor import local, placement, quotas, storage
from tfeks.doctor.account import Account
from tfeks.doctor.findings import run_check

CONFIG = parse({"training": {"source": False}}, Path(), "us-east-1")
OURS = [{"Key": "tfeks:project", "Value": "ml"}, {"Key": "tfeks:stack", "Value": "dev"}]


@pytest.fixture
def account(monkeypatch):
    aws.isolate(monkeypatch)
    return Account("us-east-1", "ml", "dev")


def script(client, *replies) -> None:
    """Each reply is an operation and its response, or the code of its error."""
    stubber = Stubber(client)
    for operation, reply in replies:
        (stubber.add_client_error if isinstance(reply, str) else stubber.add_response)(operation, reply)
    stubber.activate()


def pages(operation, key, *contents, token="NextToken"):
    """One page for each of `contents`, after an empty one."""
    *leading, last = [], *contents
    return [*((operation, {key: page, token: f"page{n}"}) for n, page in enumerate(leading)), (operation, {key: last})]


def quota(value, operation="get_service_quota"):
    return operation, {"Quota": {"Value": value}}


def zones(*ids):
    listed = [{"ZoneName": f"us-east-1{letter}", "ZoneId": zone} for letter, zone in zip("abc", ids, strict=False)]
    return "describe_availability_zones", {"AvailabilityZones": listed}


def offers(*places):
    contents = [[{"InstanceType": name, "Location": f"us-east-1{letter}"}] for name, letter in places]
    return pages("describe_instance_type_offerings", "InstanceTypeOfferings", *contents)


def statuses(results):
    return [result.status for result in results]


def test_vpcs_on_every_page_count_against_the_default_quota(account):
    script(account.ec2, *pages("describe_vpcs", "Vpcs", [{}, {}], [{}]))
    script(account.quotas, ("get_service_quota", "NoSuchResourceException"), quota(3, "get_aws_default_service_quota"))
    [result] = quotas.vpcs(account)
    assert result.status == "failed"
    assert "--service-code vpc --quota-code L-F678F1CE --desired-value 4" in result.fix


def test_reply_without_a_quota_is_not_a_pass(account):
    script(account.ec2, ("describe_addresses", {}))
    script(account.quotas, ("get_service_quota", {}))
    assert statuses(quotas.elastic_ips(account)) == ["could not check"]


def test_addresses_outside_the_quota_are_not_counted(account):
    addresses = [{"PublicIpv4Pool": "amazon"}, {"PublicIpv4Pool": "ipv4pool-ec2-1"}, {"ServiceManaged": "alb"}]
    script(account.ec2, ("describe_addresses", {"Addresses": addresses}))
    script(account.quotas, quota(2))
    assert "others use 1," in next(quotas.elastic_ips(account)).message


def test_instances_on_every_page_use_the_quota_of_their_own_market(account):
    nodes = (
        {"InstanceType": "g5.2xlarge"},
        {"InstanceType": "g5.48xlarge", "InstanceLifecycle": "spot"},
        {"InstanceType": "vt1.3xlarge", "CpuOptions": {"CoreCount": 6, "ThreadsPerCore": 2}},
    )
    script(account.ec2, *pages("describe_instances", "Reservations", *([{"Instances": [node]}] for node in nodes)))
    script(account.quotas, quota(27), quota(2))
    gpu, system = quotas.vcpus(account, CONFIG)
    assert "--desired-value 28" in gpu.fix  # 8 + 12 in use, and 2 x 4 needed
    assert system.status == "ok"


@pytest.mark.parametrize(
    ("instance_type", "spot", "code"),
    [
        ("gr6.4xlarge", False, "L-DB2E81BA"),
        ("p6-b200.48xlarge", False, "L-417A185B"),
        ("p5.4xlarge", True, "L-7212CCBC"),
        ("m6i.large", True, "L-34B43A08"),
        ("trn1.2xlarge", False, None),
        ("inf2.xlarge", False, None),
    ],
)
def test_each_family_has_its_own_quota(instance_type, spot, code):
    assert getattr(quotas.vcpu_quota(instance_type, spot), "code", None) == code


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([("t3.large", "a"), ("t3.large", "b"), ("g4dn.xlarge", "b")], ["ok"]),
        ([("t3.large", "a"), ("t3.large", "b"), ("g4dn.xlarge", "c")], ["failed"]),  # EKS refuses use1-az3
        ([("t3.large", "a"), ("g4dn.xlarge", "a")], ["ok", "failed"]),
        ([], ["failed", "failed"]),
    ],
)
def test_types_must_be_offered_where_the_stack_can_put_them(account, places, expected):
    script(account.ec2, zones("use1-az1", "use1-az2", "use1-az3"), *offers(*places))
    assert statuses(placement.offerings(account, CONFIG.cluster)) == expected


def test_empty_list_of_zones_is_not_a_pass(account):
    script(account.ec2, zones())
    assert statuses(placement.offerings(account, CONFIG.cluster)) == ["failed"]


def described(name, **more):
    return {
        "FileSystemId": name,
        "OwnerId": "1",
        "CreationToken": name,
        "CreationTime": datetime(2026, 1, 2),
        "LifeCycleState": "available",
        "NumberOfMountTargets": 0,
        "SizeInBytes": {"Value": 3 * 2**29},
        "PerformanceMode": "generalPurpose",
        "Tags": OURS,
    } | more


def test_file_systems_left_behind_are_found_on_every_page(account):
    contents = [described("fs-1")], [described("fs-2")]
    script(account.efs, *pages("describe_file_systems", "FileSystems", *contents, token="NextMarker"))
    found = [result.message.partition(",")[0] for result in storage.retained(account, None)]
    assert found == ["fs-1 (1.5 GiB", "fs-2 (1.5 GiB"]


def test_dataset_in_another_region_is_warned_about(account):
    headers = {"ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "eu-west-1"}}}
    script(account.s3, ("list_objects_v2", {"Contents": [{"Key": "a"}]} | headers))
    [result] = storage.dataset(account, "s3://bucket")
    assert result.status == "warning" and "eu-west-1" in result.message


@pytest.mark.parametrize(
    "found",
    [[], [described("fs-1", LifeCycleState="deleting")], [described("fs-1", AvailabilityZoneName="us-east-1a")]],
)
def test_file_system_that_cannot_be_mounted_fails(account, found):
    script(account.efs, ("describe_file_systems", {"FileSystems": found}))
    assert statuses(storage.reusable(account, "fs-1")) == ["failed"]


@pytest.mark.parametrize(
    ("client", "operation", "check"),
    [
        ("ec2", "describe_availability_zones", partial(placement.offerings, cluster=CONFIG.cluster)),
        ("ec2", "describe_instances", partial(quotas.vcpus, config=CONFIG)),
        ("ec2", "describe_vpcs", quotas.vpcs),
        ("ec2", "describe_addresses", quotas.elastic_ips),
        ("efs", "describe_file_systems", partial(storage.reusable, file_system_id="fs-1")),
        ("efs", "describe_file_systems", partial(storage.retained, given=None)),
        ("s3", "list_objects_v2", partial(storage.dataset, url="s3://bucket")),
    ],
)
def test_denied_permission_is_could_not_check(account, client, operation, check):
    script(getattr(account, client), (operation, "UnauthorizedOperation"))
    assert statuses(run_check("check", partial(check, account))) == ["could not check"]


@pytest.mark.parametrize(
    ("today", "extended", "status"),
    [
        ("2030-01-01", False, "ok"),
        ("2030-05-31", False, "warning"),
        ("2030-06-01", False, "failed"),
        ("2030-06-01", True, "warning"),
        ("2031-06-01", True, "failed"),
    ],
)
def test_kubernetes_version_ages_with_the_calendar(monkeypatch, today, extended, status):
    release = versions.KUBERNETES[versions.DEFAULT_KUBERNETES]
    ageing = replace(release, standard_support_ends="2030-06-01", extended_support=extended)
    monkeypatch.setitem(versions.KUBERNETES, "1.99", ageing)
    assert statuses(local.kubernetes_version("1.99", date.fromisoformat(today))) == [status]


@pytest.mark.parametrize(
    ("of_stack", "shell", "status"),
    [
        (None, {"AWS_PROFILE": "lab"}, "ok"),
        ("lab", {"AWS_PROFILE": "lab"}, "ok"),
        ("default", {}, "ok"),
        ("lab", {}, "warning"),
        ("lab", {"AWS_PROFILE": "home"}, "warning"),
        ("lab", {"AWS_PROFILE": "lab", "AWS_ACCESS_KEY_ID": "testing"}, "warning"),
        (None, {"AWS_PROFILE": "lab", "AWS_ACCESS_KEY_ID": "testing"}, "warning"),
    ],
)
def test_shell_with_another_identity_than_pulumi_is_warned(account, monkeypatch, of_stack, shell, status):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    assert statuses(local.profile(of_stack)) == [status]


@pytest.mark.parametrize(
    ("differing", "status", "words"),
    [
        ({}, "ok", "holds 4"),
        ({"AvailabilityZone": "us-east-1b"}, "failed", "cluster.pools.big.zone to us-east-1b"),
        ({"ReservationType": "capacity-block"}, "failed", "capacityBlock to true"),
        ({"State": "expired"}, "failed", "is expired"),
        ({"TotalInstanceCount": 2}, "warning", "maxSize to 2"),
    ],
)
def test_reservation_must_match_its_pool(account, differing, status, words):
    found = {
        "AvailabilityZone": "us-east-1a",
        "InstanceType": "g4dn.xlarge",
        "State": "active",
        "TotalInstanceCount": 4,
    }
    script(account.ec2, ("describe_capacity_reservations", {"CapacityReservations": [found | differing]}))
    nodes = GpuNodes.model_validate({"zone": "us-east-1a", "capacityReservation": "cr-0123456789abcdef0"})
    [result] = placement.reservation(account, "big", nodes)
    assert result.status == status and words in f"{result.message} {result.fix}"


def test_a_pool_with_a_fallback_needs_both_quotas_and_every_zone(account, tmp_path):
    pool = {"instanceType": "p5.48xlarge", "spot": True, "onDemandFallback": True, "zones": ["us-east-1b"]}
    config = parse({"cluster": {"pools": {"big": pool}}, "training": {"enabled": False}}, tmp_path, "us-east-1")
    offered = offers(("g4dn.xlarge", "a"), ("p5.48xlarge", "a"), ("t3.large", "a"), ("t3.large", "b"))
    script(account.ec2, ("describe_instances", {"Reservations": []}), zones("use1-az1", "use1-az2"), *offered)
    script(account.quotas, quota(192), quota(0), quota(8))
    spot, on_demand, _ = quotas.vcpus(account, config)
    assert (spot.status, on_demand.status) == ("ok", "failed") and "L-417A185B --desired-value 192" in on_demand.fix
    default, big = placement.offerings(account, config.cluster)
    assert default.status == "ok" and "cluster.pools.big.zones" in big.fix


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("FREE", "failed"),
        ("PAID", "ok"),
        ("ResourceNotFoundException", "ok"),
        ("AccessDeniedException", "could not check"),
    ],
)
def test_an_account_on_the_free_plan_fails(account, reply, status):
    state = {"accountId": "1" * 12, "accountPlanType": reply, "accountPlanStatus": "ACTIVE"}
    script(account.free_tier, ("get_account_plan_state", state if reply.isupper() else reply))
    assert [each.status for each in run_check("plan", partial(quotas.plan, account))] == [status]
