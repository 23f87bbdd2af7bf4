"""Whether the zones that the stack would take offer its instance types, and its reservations fit their pools."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from ..catalog import zones
from ..config.platform import Cluster, GpuNodes, pool_key
from .account import Account
from .findings import CheckResult, code


def offerings(account: Account, cluster: Cluster) -> Iterator[CheckResult]:
    system = cluster.system_nodes.instance_type
    types = dict.fromkeys(name for nodes in cluster.all_pools.values() for name in nodes.instance_types)
    listed = account.ec2.describe_availability_zones().get("AvailabilityZones", [])
    usable = zones.usable({zone["ZoneName"]: zone["ZoneId"] for zone in listed})
    if len(usable) < 2:
        yield CheckResult("failed", f"EKS needs two zones, but AWS lists {len(usable)} for it in {account.region}.")
        return
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone", Filters=[{"Name": "instance-type", "Values": [*types, system]}]
    )
    offers = {(o["InstanceType"], o["Location"]) for page in pages for o in page.get("InstanceTypeOfferings", [])}

    for pool, nodes in cluster.all_pools.items():
        offering = [zone for zone in usable if all((name, zone) in offers for name in nodes.instance_types)]
        yield _pool(account.region, pool_key(pool), nodes, offering)
    if lacking := [zone for zone in zones.cluster_zones(usable) if (system, zone) not in offers]:
        fix = "Change cluster.systemNodes.instanceType."
        yield CheckResult("failed", f"The system nodes' {system} is not offered in {' or '.join(lacking)}.", fix)


def _pool(region: str, key: str, nodes: GpuNodes, offering: list[str]) -> CheckResult:
    types = " and ".join(nodes.instance_types)
    if not offering:
        return CheckResult("failed", f"No zone of {region} offers {types}.", "Use another type or region.")
    for name, zone in (("zone", nodes.zone), *(("zones", zone) for zone in nodes.zones)):
        if zone and zone not in offering:
            fix = f"Set {key}.{name} to {' or '.join(offering)}, or remove it."
            return CheckResult("failed", f"{zone} does not offer {types} to EKS.", fix)
    return CheckResult(
        "ok", f"{', '.join([nodes.zone, *nodes.further_zones] if nodes.zone else offering)} can run {types}."
    )


def reservation(account: Account, pool: str, nodes: GpuNodes) -> Iterator[CheckResult]:
    name, key = str(nodes.capacity_reservation), pool_key(pool)
    try:
        listed = account.ec2.describe_capacity_reservations(CapacityReservationIds=[name])["CapacityReservations"]
    except ClientError as error:
        if not str(code(error)).startswith("InvalidCapacityReservationId"):
            raise
        listed = []
    if not listed:
        yield CheckResult("failed", f"{account.region} has no reservation {name}.", f"Check {key}.capacityReservation.")
        return
    found = listed[0]
    state, size, is_block = (
        found["State"],
        found["TotalInstanceCount"],
        found.get("ReservationType") == "capacity-block",
    )
    settings = {
        "zone": (nodes.zone, found["AvailabilityZone"]),
        "instanceType": (nodes.instance_type, found["InstanceType"]),
        "capacityBlock": (nodes.capacity_block, is_block),
    }
    if wrong := [
        f"{key}.{each} to {str(right).lower()}" for each, (given, right) in settings.items() if given != right
    ]:
        yield CheckResult("failed", f"{name} does not match the pool.", f"Set {', and '.join(wrong)}.")
    elif state in ("scheduled", "pending", "payment-pending"):
        yield CheckResult("warning", f"{name} is {state}. Runs wait until it is active.")
    elif state != "active":
        yield CheckResult("failed", f"{name} is {state}.", f"Change or remove {key}.capacityReservation.")
    elif size < nodes.max_size and not nodes.further_zones:
        message = f"{name} holds {size} of the {nodes.max_size} nodes that the queue counts on."
        yield CheckResult("warning", message, f"Set {key}.maxSize to {size}.")
    else:
        yield CheckResult("ok", f"{name} holds {size} x {nodes.instance_type} in {nodes.zone}.")
