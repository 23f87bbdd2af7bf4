"""Where on AWS the stack goes and what it finds there. All of it is decided before any resource is registered."""

import re
import secrets
from dataclasses import dataclass
from typing import cast

import pulumi

from tfeks.catalog import identities, versions, zones
from tfeks.config import Config
from tfeks.config.platform import DEFAULT_POOL, GpuNodes, PlatformSpec, pool_key
from tfeks.manifests.addons import split_url

from ..previous import Previous
from ..previous.aws_state import AwsState
from ..previous.pinned import Pinned, check_volume
from ..refusal import Refusal
from . import aws, file_system, node_groups

Tags = dict[str, pulumi.Input[str]]


@dataclass(frozen=True)
class Site:
    region: str
    partition: str
    account: str
    creator: str  # see `identities.principal`
    owner: str  # see `identities.owner`
    cluster_name: pulumi.Output[str]
    zones: list[str]  # of the control plane and the system nodes
    pool_zones: dict[str, list[str]]  # first choice first
    groups: list[node_groups.NodeGroup]  # none while the stack is parked
    sizes_now: dict[str, int]  # by group, and looked up only for an update that changes its limits
    addons: dict[str, str]  # versions by name
    file_system: file_system.Choice
    bucket_regions: dict[str, str]
    github_provider: str | None  # the ARN of an OIDC provider that is not one of the stack's resources
    tags: dict[str, str]

    def named(self, name: str) -> Tags:
        """The tags, including the `Name` that the console shows."""
        return {**self.tags, "Name": pulumi.Output.format("{}-{}", self.cluster_name, name)}


def look_up_site(config: Config, previous: Previous) -> Site:
    platform, region, before, state = config.platform, config.region, previous.pinned, previous.aws
    check_volume(config, before)
    if region is None:
        raise Refusal("aws:region", "is not set. Run `pulumi config set aws:region us-west-2`.")
    cluster_name = _cluster_name(platform.cluster.name, before, state)
    before, state = before if before.region == region else Pinned(), state.within(region)
    account, caller = aws.caller()
    owner = before.owner or identities.owner(caller)
    usable = zones.usable(aws.zone_ids(region))
    cluster_zones = zones.cluster_zones(usable, before.zones)
    tags = {"tfeks:project": pulumi.get_project(), "tfeks:stack": pulumi.get_stack()}
    pools, pinned = platform.cluster.all_pools, {DEFAULT_POOL: before.gpu_zone, **before.pool_zones}
    pool_zones = {
        name: _pool_zones(pool_key(name), nodes, usable, cluster_zones, pinned.get(name))
        for name, nodes in pools.items()
    }
    planned = [] if platform.cluster.parked else node_groups.plan(pools, pool_zones)
    node_groups.warn_of_new_disks(planned, state)
    return Site(
        region=region,
        partition=caller.split(":")[1] if caller else "aws",
        account=account,
        creator=before.creator or identities.principal(caller),
        owner=owner,
        cluster_name=cluster_name,
        zones=cluster_zones,
        pool_zones=pool_zones,
        groups=planned,
        sizes_now=node_groups.sizes_now(planned, state),
        addons=_addons(platform, before, state),
        file_system=file_system.choose(platform.storage, before, state, tags, owner),
        bucket_regions=_bucket_regions(platform, region, before),
        github_provider=_github_provider(platform, state),
        tags=tags,
    )


def _cluster_name(given: str | None, before: Pinned, state: AwsState) -> pulumi.Output[str]:
    existing = state.cluster_name or before.cluster_name
    if given and existing and given != existing:
        raise Refusal(
            "cluster.name",
            f"{given}, but the cluster is called {existing}, and EKS cannot rename it. "
            "Remove the key, or run `pulumi destroy` first.",
        )
    if name := given or existing or state.planned_cluster_name:
        return pulumi.Output.from_input(name)
    if pulumi.runtime.is_dry_run():
        # The update runs the program again and would draw another name, which a saved plan would reject.
        return pulumi.Output.from_input(cast(str, pulumi.UNKNOWN))
    prefix = re.sub(r"[^\w-]", "-", f"{pulumi.get_project()}-{pulumi.get_stack()}").lstrip("-_")
    return pulumi.Output.from_input(f"{prefix[:93]}-{secrets.token_hex(3)}")


def _pool_zones(
    key: str, nodes: GpuNodes, usable: list[str], cluster_zones: list[str], pinned: str | None
) -> list[str]:
    offering = set(usable)
    for name in nodes.instance_types:
        offering = aws.zones_offering(f"{key}.instanceType", name, offering)
    types = " and ".join(nodes.instance_types)
    chosen = zones.gpu_zone(offering, cluster_zones, nodes.zone or pinned)
    if chosen is None:
        raise Refusal(f"{key}.instanceType", f"no zone of this region offers {types}. Use another type.")
    for name, zone in (("zone", nodes.zone), *(("zones", zone) for zone in nodes.zones)):
        if zone and zone not in offering:
            fix = f"Use {' or '.join(sorted(offering))}, or remove the key."
            raise Refusal(f"{key}.{name}", f"{zone} does not offer {types} to EKS. {fix}")
    return list(dict.fromkeys((chosen, *nodes.zones)))


def _addons(platform: PlatformSpec, before: Pinned, state: AwsState) -> dict[str, str]:
    cluster = platform.cluster
    version, installed = (before.version, before.addons) if before.version else (state.version, state.addons)
    chosen = {**(installed if version == cluster.version else {}), **cluster.addon_versions}
    optional = {versions.S3_DRIVER: platform.storage.datasets, versions.METRICS_SERVER: platform.serving.run}
    needed = [name for name in versions.ADDONS if optional.get(name, True)]
    found = {name: chosen.get(name) or aws.default_version(name, cluster.version) for name in needed}
    return {name: each for name, each in found.items() if each}


def _bucket_regions(platform: PlatformSpec, region: str, before: Pinned) -> dict[str, str]:
    found = {}
    for name, url in platform.storage.datasets.items():
        key, (bucket, _) = f"storage.datasets.{name}", split_url(url)
        if bucket in before.bucket_regions:
            found[bucket] = before.bucket_regions[bucket]
        elif bucket not in found:
            found[bucket] = aws.bucket_region(key, bucket, region)
            if found[bucket] != region:
                pulumi.log.warn(
                    f"{key}: {bucket} is in {found[bucket]}, so every read is billed as traffic between regions "
                    f"and through the NAT gateway. A copy in {region} avoids both."
                )
    return found


def _github_provider(platform: PlatformSpec, state: AwsState) -> str | None:
    if platform.ci.github_repository and not platform.ci.oidc_provider_arn and not state.has_github_provider:
        return aws.github_provider()
    return platform.ci.oidc_provider_arn
