"""Whether the zones that the stack would take offer its instance types."""

from collections.abc import Iterator

from ..catalog import zones
from ..config.platform import Cluster
from .account import Account
from .findings import CheckResult


def offerings(account: Account, cluster: Cluster) -> Iterator[CheckResult]:
    gpu, system = cluster.gpu_nodes, cluster.system_nodes.instance_type
    listed = account.ec2.describe_availability_zones().get("AvailabilityZones", [])
    usable = zones.usable({zone["ZoneName"]: zone["ZoneId"] for zone in listed})
    if len(usable) < 2:
        yield CheckResult("failed", f"EKS needs two zones, but AWS lists {len(usable)} for it in {account.region}.")
        return
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone", Filters=[{"Name": "instance-type", "Values": [*gpu.instance_types, system]}]
    )
    offers = {(o["InstanceType"], o["Location"]) for page in pages for o in page.get("InstanceTypeOfferings", [])}

    offering = [zone for zone in usable if all((name, zone) in offers for name in gpu.instance_types)]
    types = " and ".join(gpu.instance_types)
    if not offering:
        yield CheckResult("failed", f"No zone of {account.region} offers {types}.", "Use another type or region.")
    elif gpu.zone and gpu.zone not in offering:
        fix = f"Set cluster.gpuNodes.zone to {' or '.join(offering)}, or remove it."
        yield CheckResult("failed", f"{gpu.zone} does not offer {types} to EKS.", fix)
    else:
        yield CheckResult("ok", f"{gpu.zone or ', '.join(offering)} can run {types}.")
    if lacking := [zone for zone in zones.cluster_zones(usable) if (system, zone) not in offers]:
        fix = "Change cluster.systemNodes.instanceType."
        yield CheckResult("failed", f"The system nodes' {system} is not offered in {' or '.join(lacking)}.", fix)
