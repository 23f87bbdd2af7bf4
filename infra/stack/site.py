"""Where on AWS the stack goes. Every question to AWS is asked here, before any resource is registered."""

import re
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from tfeks.catalog import zones
from tfeks.config import Config
from tfeks.config.platform import GpuNodes
from tfeks.config.problems import refuse

from .history import Pinned


@dataclass(frozen=True)
class Site:
    region: str
    partition: str
    account: str
    creator: str  # as `principal` spells it
    cluster_name: str
    zones: list[str]  # of the control plane and the system nodes
    gpu_zone: str
    tags: dict[str, str]

    def named(self, name: str) -> dict[str, str]:
        """The tags, with the one that the console shows."""
        return self.tags | {"Name": f"{self.cluster_name}-{name}"}


def principal(arn: str) -> str:
    """One spelling for a role and its sessions. A session's ARN has no path, and names are unique without it."""
    arn = re.sub(r":sts::([0-9]+):assumed-role/([^/]+)/.*", r":iam::\1:role/\2", arn)
    return re.sub(r"/.*/", "/", arn)


def locate(config: Config, before: Pinned) -> Site:
    region = config.region
    if region is None:
        raise refuse("aws:region", "is not set. Run `pulumi config set aws:region us-west-2`.")
    if before.region != region:
        before = Pinned()
    caller = aws.get_caller_identity()
    listed = aws.get_availability_zones()
    names = listed.names or [f"{region}a", f"{region}b"]
    usable = zones.usable(dict(zip(names, listed.zone_ids or names, strict=False)))
    cluster_zones = zones.cluster_zones(usable, before.zones)
    project, stack = pulumi.get_project(), pulumi.get_stack()
    return Site(
        region=region,
        partition=caller.arn.split(":")[1] if caller.arn else "aws",
        account=caller.account_id,
        creator=before.creator or principal(caller.arn or ""),
        cluster_name=re.sub(r"[^\w-]", "-", f"{project}-{stack}")[:100],
        zones=cluster_zones,
        gpu_zone=_gpu_zone(config.cluster.gpu_nodes, usable, cluster_zones, before.gpu_zone),
        tags={"tfeks:project": project, "tfeks:stack": stack},
    )


def _gpu_zone(nodes: GpuNodes, usable: list[str], cluster_zones: list[str], pinned: str | None) -> str:
    offering = set(usable)
    for name in nodes.instance_types:
        offers = aws.ec2.get_instance_type_offerings(
            location_type="availability-zone", filters=[{"name": "instance-type", "values": [name]}]
        )
        if offers.locations is not None:
            offering &= set(offers.locations)
    types = " and ".join(nodes.instance_types)
    chosen = zones.gpu_zone(offering, cluster_zones, nodes.zone or pinned)
    if chosen is None:
        raise refuse("cluster.gpuNodes.instanceType", f"no zone of this region offers {types}. Use another type.")
    if nodes.zone and chosen != nodes.zone:
        fix = f"Use {' or '.join(sorted(offering))}, or remove the key."
        raise refuse("cluster.gpuNodes.zone", f"{nodes.zone} does not offer {types} to EKS. {fix}")
    return chosen
