"""The node groups of the pools: one for each zone and purchase type, in the order that they are tried.

cluster-autoscaler models only a group's first zone, and Auto Scaling would terminate busy nodes to balance several.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pulumi

from tfeks.catalog.instances import DISK, EFA, HUGE_PAGES, USABLE_DISK
from tfeks.config.platform import DEFAULT_POOL, GpuNodes, pool_key
from tfeks.config.values import format_size

from ..previous.aws_state import AwsState, Outputs
from . import aws

NODE_TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
# On cgroup v2 an OOM kill ends the whole container, so the launcher could not record it or restart the task.
# EKS merges this with its own NodeConfig, as the launch template names no image.
_USER_DATA = """\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="tfeks"

--tfeks
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      singleProcessOOMKill: true
{}
--tfeks--
"""
# Moves images and every emptyDir to the instance's own disks, and does nothing where there are none.
_NVME = """\
  instance:
    localStorage:
      strategy: RAID0
"""
# EFA locks its buffers in memory, and a pod cannot raise its own limit. This replaces the image's list of limits.
_MEMLOCK = f"""\
  containerd:
    baseRuntimeSpec:
      process:
        rlimits:
          - {{type: RLIMIT_NOFILE, soft: 65536, hard: 1048576}}
          - {{type: RLIMIT_MEMLOCK, soft: {2**48}, hard: {2**48}}}
"""


def user_data(nvme: bool, efa: bool = False) -> str:
    return base64.b64encode(_USER_DATA.format(_NVME * nvme + _MEMLOCK * efa).encode()).decode()


@dataclass(frozen=True)
class NodeGroup:
    name: str
    pool: str
    nodes: GpuNodes
    zone: str
    capacity_type: str
    min_size: int
    reservation: str | None

    @property
    def pattern(self) -> str:
        """Finds the name within those that Pulumi and EKS make of it. No pool's name has an underscore."""
        return f"nodes-{self.name}-[^_]*$"

    @property
    def hints(self) -> dict[str, str]:
        """As tags. Of a group with no node, cluster-autoscaler otherwise knows only CPU, memory and GPUs."""
        offers = [shape.offers for shape in self.nodes.shapes if shape]
        least = {name: min(each[name] for each in offers) for name in (offers[0] if offers else ())}
        least.setdefault(DISK, int(self.nodes.disk_gib * USABLE_DISK) << 30)
        return {
            f"{NODE_TEMPLATE}/resources/{name}": str(least[name]) if name == EFA else format_size(least[name])
            for name in (DISK, EFA, HUGE_PAGES)
            if name in least
        }


def plan(pools: Mapping[str, GpuNodes], zones: Mapping[str, Sequence[str]]) -> list[NodeGroup]:
    return [group for pool, nodes in pools.items() for group in _of_pool(pool, nodes, zones[pool])]


def _of_pool(pool: str, nodes: GpuNodes, zones: Sequence[str]) -> Iterator[NodeGroup]:
    first, *further = zones
    market = "SPOT" if nodes.spot else "ON_DEMAND"
    name = pool if pool == DEFAULT_POOL else f"{pool}_{first[-1]}"
    bought = "CAPACITY_BLOCK" if nodes.capacity_block else market
    yield NodeGroup(name, pool, nodes, first, bought, nodes.min_size, nodes.capacity_reservation)
    for zone in further:
        yield NodeGroup(f"{pool}_{zone[-1]}", pool, nodes, zone, market, 0, None)
    for zone in zones if nodes.on_demand_fallback else ():
        yield NodeGroup(f"{pool}_{zone[-1]}_fallback", pool, nodes, zone, "ON_DEMAND", 0, None)


def _deployed(groups: Sequence[NodeGroup], state: AwsState) -> Iterator[tuple[NodeGroup, Outputs]]:
    for group in groups:
        for outputs in state.node_groups:
            if re.match(group.pattern, outputs.get("nodeGroupName", "")):
                yield group, outputs


def sizes_now(groups: Sequence[NodeGroup], state: AwsState) -> dict[str, int]:
    """Of the groups whose maximum changes. The provider sends it with the state's desired size, which is usually 0."""
    sizes = {}
    for group, old in _deployed(groups, state):
        most, key = group.nodes.max_size, f"{pool_key(group.pool)}.maxSize"
        if old["scalingConfig"]["maxSize"] == most:
            continue
        size = aws.desired_size(key, old["clusterName"], old["nodeGroupName"])
        if size is not None:
            sizes[group.name] = size
            if size > most:
                pulumi.log.warn(
                    f"{key}: {most}, but the group has {size} nodes now. "
                    f"EKS will terminate {size - most}, even if they are training."
                )
    return sizes


def warn_of_new_disks(groups: Sequence[NodeGroup], state: AwsState) -> None:
    """An upgrade of tfeks can cause this with no change to the stack file."""
    changed = {
        group.pool: group.nodes.uses_nvme
        for group, old in _deployed(groups, state)
        if state.user_data(old) == user_data(not group.nodes.uses_nvme, group.nodes.efa)
    }
    for pool, nvme in changed.items():
        disk = "the instance's NVMe, where it has one" if nvme else "the root disk"
        pulumi.log.warn(
            f"{pool_key(pool)}: this update moves images and scratch space to {disk}. EKS replaces any nodes that "
            "the pool has, and a run on them resumes from its checkpoint. To let it finish, run `tfeks wait` first."
        )
