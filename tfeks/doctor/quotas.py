"""Whether the account's quotas leave room for the stack. What the stack already holds is not counted against it."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from botocore.exceptions import ClientError

from ..catalog.instances import instances
from ..config import Config
from .account import Account
from .findings import CheckResult, code


class ServiceQuota(NamedTuple):
    service: str
    code: str
    unit: str


VPCS = ServiceQuota("vpc", "L-F678F1CE", "VPCs")
ELASTIC_IPS = ServiceQuota("ec2", "L-0263D0A3", "Elastic IPs")
# A pattern for the letters that start a type's name, and that class's on-demand and Spot quotas.
_VCPU_CLASSES = {
    "G and VT": ("g|gr|vt", "L-DB2E81BA", "L-3819A6DF"),
    "P": ("p", "L-417A185B", "L-7212CCBC"),
    "standard": ("[acdhimrtz]|im|is", "L-1216C47A", "L-34B43A08"),
}


def vcpu_quota(instance_type: str, spot: bool) -> ServiceQuota | None:
    for name, (letters, on_demand_code, spot_code) in _VCPU_CLASSES.items():
        if re.match(rf"({letters})\d", instance_type):
            market = "Spot" if spot else "on-demand"
            return ServiceQuota("ec2", spot_code if spot else on_demand_code, f"{market} {name} vCPUs")
    return None


def plan(account: Account) -> Iterator[CheckResult]:
    """On the Free plan, `pulumi up` would fail at the first node, once the control plane bills."""
    try:
        is_free = account.free_tier.get_account_plan_state()["accountPlanType"] == "FREE"
    except ClientError as error:
        if code(error) != "ResourceNotFoundException":  # the account is older than the plans
            raise
        is_free = False
    if is_free:
        upgrade = account.command("freetier", "upgrade-account-plan", "--account-plan-type", "PAID", region="us-east-1")
        yield CheckResult("failed", "AWS's Free plan cannot launch the stack's instance types.", shlex.join(upgrade))
    else:
        yield CheckResult("ok", "The account is not on AWS's Free plan.")


def vpcs(account: Account) -> Iterator[CheckResult]:
    pages = account.ec2.get_paginator("describe_vpcs").paginate()
    yield _check_one_more(account, VPCS, [account.owns(vpc.get("Tags", [])) for page in pages for vpc in page["Vpcs"]])


def elastic_ips(account: Account) -> Iterator[CheckResult]:
    addresses = account.ec2.describe_addresses().get("Addresses", [])
    # Addresses that AWS services manage, or that the account brought itself, are outside the quota.
    counted = [a for a in addresses if "ServiceManaged" not in a and a.get("PublicIpv4Pool", "amazon") == "amazon"]
    yield _check_one_more(account, ELASTIC_IPS, [account.owns(address.get("Tags", [])) for address in counted])


def _check_one_more(account: Account, quota: ServiceQuota, ours: list[bool]) -> CheckResult:
    if any(ours):
        return CheckResult("ok", "The stack has its own already.")
    return _check_quota(account, quota, needed=1, taken=len(ours))


def _rented(config: Config) -> Iterator[tuple[tuple[str, ...], int, bool]]:
    """Instance types, how many nodes of them, and whether as Spot."""
    for name, pool in config.cluster.all_pools.items():
        count = int(name in config.cluster.pools)  # a named pool is there to be used, if not by the stack's own run
        if config.training.enabled and name == config.training.pool:
            count = pool.max_size if config.run.placement.nodes is None else config.run.placement.nodes
        if pool.further_zones or not pool.capacity_reservation:  # AWS has granted a reservation its quota already
            for spot in (True, False) if pool.on_demand_fallback else (pool.spot,):
                yield pool.instance_types, max(count, pool.min_size), spot
    yield (config.cluster.system_nodes.instance_type,), config.cluster.system_nodes.count, False


def vcpus(account: Account, config: Config) -> Iterator[CheckResult]:
    needed: dict[ServiceQuota, int] = {}
    for types, count, spot in _rented(config):
        largest: dict[ServiceQuota, int] = {}  # AWS may pick any of a group's types
        for name in types if count else ():
            quota, size = vcpu_quota(name, spot), _vcpus_of(account, name)
            if quota and size:
                largest[quota] = max(largest.get(quota, 0), size)
            else:
                yield CheckResult("could not check", f"The size or the quota of {name} is unknown.")
        for quota, size in largest.items():
            needed[quota] = needed.get(quota, 0) + count * size
    taken = _vcpus_of_others(account)
    for quota, amount in needed.items():
        yield _check_quota(account, quota, amount, taken.get(quota, 0))


def _vcpus_of(account: Account, instance_type: str) -> int | None:
    if shape := instances().get(instance_type):
        return shape.vcpus
    named = account.ec2.get_paginator("describe_instance_types").paginate(
        Filters=[{"Name": "instance-type", "Values": [instance_type]}]
    )
    return next((found["VCpuInfo"]["DefaultVCpus"] for page in named for found in page["InstanceTypes"]), None)


def _vcpus_of_others(account: Account) -> dict[ServiceQuota | None, int]:
    pages = account.ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "instance-state-name", "Values": ["pending", "running"]}]
    )
    taken: dict[ServiceQuota | None, int] = {}
    for node in (node for page in pages for group in page["Reservations"] for node in group["Instances"]):
        lifecycle = node.get("InstanceLifecycle")
        if lifecycle != "capacity-block" and not account.owns(node.get("Tags", [])):
            name, cpu = node["InstanceType"], node.get("CpuOptions", {})
            shape, quota = instances().get(name), vcpu_quota(name, lifecycle == "spot")
            size = shape.vcpus if shape else cpu.get("CoreCount", 0) * cpu.get("ThreadsPerCore", 1)
            taken[quota] = taken.get(quota, 0) + size
    return taken


def _check_quota(account: Account, quota: ServiceQuota, needed: int, taken: int) -> CheckResult:
    limit = _limit(account, quota)
    if limit is None:
        return CheckResult("could not check", f"AWS gives no value for the quota of {quota.unit} ({quota.code}).")
    message = f"The quota is {limit} {quota.unit}; others use {taken}, and the stack needs {needed}."
    if taken + needed <= limit:
        return CheckResult("ok", message)
    request = account.command(
        *("service-quotas", "request-service-quota-increase", "--service-code", quota.service),
        *("--quota-code", quota.code, "--desired-value", str(taken + needed)),
    )
    return CheckResult("failed", message, shlex.join(request))


def _limit(account: Account, quota: ServiceQuota) -> int | None:
    # A quota that was never changed may exist only as AWS's default.
    for ask in (account.quotas.get_service_quota, account.quotas.get_aws_default_service_quota):
        try:
            value = ask(ServiceCode=quota.service, QuotaCode=quota.code).get("Quota", {}).get("Value")
        except ClientError as error:
            if code(error) != "NoSuchResourceException":
                raise
        else:
            return None if value is None else int(value)
    return None
