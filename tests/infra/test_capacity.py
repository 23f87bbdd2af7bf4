"""Pools, their zones and fallbacks, reservations, NVMe and parking, as AWS would get them."""

import base64
import copy
import email
import re
from functools import cache

import pytest
import yaml

from tests.infra.mocks import ACCOUNT, REGION, Cloud, Result, run

RESERVATION = "cr-0123456789abcdef0"
POOLS = {
    "gpuNodes": {"spot": True, "zone": "us-west-2b", "zones": ["us-west-2d"], "onDemandFallback": True},
    "pools": {"gpu-big": {"instanceType": "p5.48xlarge"}, "cpu": {"instanceType": "m6i.xlarge"}},
}


def stack(cloud: Cloud | None = None, preview: bool = False, **cluster) -> Result:
    return run(REGION | {"tfeks:cluster": cluster, "tfeks:ci": {"githubRepository": "a/b"}}, cloud, preview=preview)


@cache
def plain() -> Result:
    return stack()


@cache
def pooled() -> Result:
    return stack(plain().deployed(offerings={"p5.48xlarge": ["us-west-2c"]}), **POOLS)


def groups(result: Result, pool: str) -> list[dict]:
    found = [each["outputs"] for each in result.state.values() if each["type"].endswith(":NodeGroup")]
    return [each for each in found if each["labels"]["tfeks.io/group"] == pool]


def zone(result: Result, group: dict) -> str:
    (subnet,) = (each for each in result.all("aws:Subnet") if [each.outputs["id"]] == group["subnetIds"])
    return subnet["availabilityZone"]


def template(result: Result, group: dict) -> dict:
    (found,) = (
        each for each in result.all("aws:LaunchTemplate") if each.outputs["id"] == group["launchTemplate"]["id"]
    )
    return found.inputs


def test_the_autoscaler_tries_spot_in_every_zone_and_then_on_demand():
    result = pooled()
    ranks = yaml.safe_load(result.one("kubernetes:ConfigMap", "priority-expander")["data"]["priorities"])

    def rank(group: dict) -> int:
        name = f"eks-{group['nodeGroupName']}-0a1b2c3d-0000-1111-2222-333344445555"
        return max(number for number, patterns in ranks.items() if any(re.search(each, name) for each in patterns))

    tried = [(each["capacityType"], zone(result, each)[-1]) for each in sorted(groups(result, "gpu"), key=rank)]
    assert tried[::-1] == [("SPOT", "b"), ("SPOT", "d"), ("ON_DEMAND", "b"), ("ON_DEMAND", "d")]
    assert len({rank(each) for pool in ("gpu", "gpu-big", "cpu", "system") for each in groups(result, pool)}) == 7
    (container,) = result.one("kubernetes:Deployment", "autoscaler")["spec"]["template"]["spec"]["containers"]
    assert "--expander=priority,least-waste" in container["command"]


def test_each_pool_starts_empty_in_a_zone_that_offers_it_and_reaches_the_data():
    result, mounted = pooled(), {each["subnetId"] for each in pooled().all("aws:MountTarget")}
    for group in (each for pool in ("gpu", "gpu-big", "cpu") for each in groups(result, pool)):
        assert group["scalingConfig"]["desiredSize"] == 0 and set(group["subnetIds"]) <= mounted
    later = stack(result.deployed(), **POOLS)  # every zone offers the type now
    assert [zone(each, *groups(each, "gpu-big")) for each in (result, later)] == ["us-west-2c"] * 2
    affinity = result.one("kubernetes:DaemonSet")["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchExpressions"][0]["values"] == ["gpu", "gpu-big"]


def test_a_further_zone_without_the_type_is_refused():
    cloud = Cloud(offerings={"g5.xlarge": ["us-west-2a"]})
    result = stack(cloud, pools={"a10": {"instanceType": "g5.xlarge", "zones": ["us-west-2b"]}})
    assert "cluster.pools.a10.zones: us-west-2b does not offer" in result.refusal


def test_resizing_a_pool_keeps_its_busy_nodes_and_touches_no_other():
    keys = copy.deepcopy(POOLS)
    keys["pools"]["gpu-big"]["maxSize"] = 8
    resized = stack(pooled().deployed(busy_nodes=3), **keys)
    touched = [each for each in resized.all("eks:ManagedNodeGroup") if each.inputs.get("ignoreScalingChanges") is False]
    assert [(each["instanceTypes"], each["scalingConfig"]["desiredSize"]) for each in touched] == [(["p5.48xlarge"], 3)]


@pytest.mark.parametrize("block", [False, True])
def test_only_the_first_zone_draws_on_the_reservation(block):
    result = stack(gpuNodes={"capacityReservation": RESERVATION, "capacityBlock": block, "zones": ["us-west-2c"]})
    reserved, other = sorted(groups(result, "gpu"), key=lambda group: zone(result, group))
    launch = template(result, reserved)
    assert (
        launch["capacityReservationSpecification"]["capacityReservationTarget"]["capacityReservationId"] == RESERVATION
    )
    assert (reserved["capacityType"] == "CAPACITY_BLOCK") == ("instanceMarketOptions" in launch) == block
    assert ("instanceType" in launch) == ("instanceTypes" not in reserved) == block
    assert other["capacityType"] == "ON_DEMAND" and "capacityReservationSpecification" not in template(result, other)


def test_nodes_use_nvme_unless_a_larger_disk_is_asked_for_and_a_change_is_announced():
    def storage(result: Result, pool: str) -> dict | None:
        message = email.message_from_bytes(base64.b64decode(template(result, *groups(result, pool))["userData"]))
        return yaml.safe_load(message.get_payload(0).get_payload())["spec"].get("instance")

    def announced(before: Result) -> bool:
        return any("EKS replaces any nodes" in each for each in stack(before.deployed(), preview=True).warnings)

    large = stack(gpuNodes={"diskGiB": 500})
    assert storage(plain(), "gpu") == {"localStorage": {"strategy": "RAID0"}}
    assert storage(plain(), "system") is storage(large, "gpu") is None
    assert (announced(large), announced(plain())) == (True, False)


def test_a_parked_stack_keeps_only_what_is_free_and_keeps_that_unchanged():
    parked = stack(pooled().deployed(), parked=True, **POOLS)
    kinds = {each.kind for each in parked.resources.values()}
    assert not {"aws:NatGateway", "aws:Eip"} & kinds and not any(kind.startswith(("eks", "kube")) for kind in kinds)
    assert all(each.inputs == pooled().resources[urn].inputs for urn, each in parked.resources.items())
    kept = ("cluster_name", "file_system_id", "training_role_name", "ci_role_arn")
    assert [parked.outputs[key] for key in kept] == [pooled().outputs[key] for key in kept]
    assert parked.outputs["cost"]["idle_usd_per_hour"] == parked.outputs["cost"]["worst_case_usd"] == 0


def test_the_first_creator_gets_access_again_when_a_colleague_unparks():
    first, colleague = Cloud().caller, f"arn:aws:iam::{ACCOUNT}:user/colleague"
    parked = stack(plain().deployed(), parked=True)
    back = stack(parked.deployed(caller=colleague), admins=[first, colleague])
    assert [each["principalArn"] for each in back.all("aws:AccessEntry") if "admin" in each.urn] == [first]
