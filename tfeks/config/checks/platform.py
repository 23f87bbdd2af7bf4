"""Refusals of a platform."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...catalog.identities import principal
from ...catalog.instances import instances
from ...text import count
from ..fields import Principal
from ..models import Config
from ..platform import DEFAULT_POOL, GpuNodes, pool_key
from ..problems import Problem, show
from . import Checks

checks = Checks[Config]()


@checks.reads("cluster.gpuNodes", "aws:region")
def _gpu_nodes(config: Config) -> Iterator[Problem]:
    yield from _pool(config.cluster.gpu_nodes, pool_key(DEFAULT_POOL), config.region)


@checks.reads("cluster.pools", "aws:region")
def _pools(config: Config) -> Iterator[Problem]:
    for name, nodes in config.cluster.pools.items():
        key = f"cluster.pools.{name}"
        if name in (DEFAULT_POOL, "system", "existing"):
            yield Problem(key, "is a name that tfeks uses itself. Choose another.")
        yield from _pool(nodes, key, config.region)


def _pool(nodes: GpuNodes, key: str, region: str | None) -> Iterator[Problem]:
    if nodes.min_size > nodes.max_size:
        yield Problem(f"{key}.minSize", f"{nodes.min_size}, but maxSize is {nodes.max_size}. Lower it.")
    for name, zone in (("zone", nodes.zone), *(("zones", zone) for zone in nodes.zones)):
        if zone and region and zone[:-1] != region:
            yield Problem(f"{key}.{name}", f"{zone} is not in {region}. Use one of that region's zones.")
    if nodes.on_demand_fallback and not nodes.spot:
        yield Problem(f"{key}.onDemandFallback", "is only for Spot nodes. Set spot to true, or remove it.")
    if nodes.capacity_reservation and nodes.spot:
        yield Problem(f"{key}.capacityReservation", "cannot hold Spot nodes. Remove it, or spot.")
    if nodes.capacity_block and not nodes.capacity_reservation:
        yield Problem(f"{key}.capacityBlock", "needs the block's id. Set capacityReservation.")
    if nodes.capacity_block and nodes.min_size:
        yield Problem(f"{key}.minSize", f"{nodes.min_size}, but a Capacity Block has no node outside its dates. Use 0.")
    if nodes.extra_instance_types and not nodes.spot:
        yield Problem(f"{key}.extraInstanceTypes", "is only for Spot nodes. Set spot to true, or remove it.")
    for name, shape in zip(nodes.instance_types, nodes.shapes, strict=True) if nodes.efa else ():
        if not (shape and shape.efa):
            cause = "has no EFA" if shape else "is not in the catalog, so its EFA devices are unknown"
            yield Problem(f"{key}.efa", f"true, but {name} {cause}. Use a type such as p4d.24xlarge, or remove it.")
    first = instances().get(nodes.instance_type)
    for name in nodes.extra_instance_types:
        other = instances().get(name)
        if first and other and other.gpus != first.gpus:
            yield Problem(
                f"{key}.extraInstanceTypes",
                f"{name} has {count(other.gpus, 'GPU')}, but {first.name} has {first.gpus}. "
                "Use types with the same number of GPUs.",
            )


@checks.reads("cluster.systemNodes", "cluster.existing")
def _system_nodes(config: Config) -> Iterator[Problem]:
    nodes = config.cluster.system_nodes
    shape = instances().get(nodes.instance_type)
    if shape and not config.cluster.existing and shape.free_pods * nodes.count < 8:
        yield Problem(
            "cluster.systemNodes.instanceType",
            f"{shape.name} holds too few pods for the add-ons. Use t3.large, or raise count.",
        )


@checks.reads("cluster.existing")
def _keys_match_the_kind_of_cluster(config: Config) -> Iterator[Problem]:
    storage = config.storage
    given: dict[str, Any]
    if config.cluster.existing:
        fix = "needs AWS resources, and cluster.existing makes none. Remove one of the two."
        given = {
            "cluster.name": config.cluster.name,
            "cluster.addonVersions": config.cluster.addon_versions,
            "cluster.parked": config.cluster.parked,
            "cluster.gpuNodes.efa": config.cluster.gpu_nodes.efa,
            "cluster.pools": list(config.cluster.pools),
            "storage.fileSystemId": storage.file_system_id,
            "storage.datasets": storage.datasets,
            "ci.githubRepository": config.ci.github_repository,
        }
    else:
        fix = "is only for cluster.existing; the cluster that tfeks makes uses EFS. Remove it."
        given = {
            "storage.storageClass": storage.storage_class,
            "storage.claimName": storage.claim_name,
            "storage.accessMode": storage.access_mode == "ReadWriteOnce" and storage.access_mode,
        }
    yield from (Problem(key, f"{show(value)} {fix}") for key, value in given.items() if value)


@checks.reads("storage", "tensorboard", "training.worker.gpus", "cluster.namespace")
def _volume(config: Config) -> Iterator[Problem]:
    storage = config.storage
    if storage.claim_name and storage.storage_class:
        yield Problem("storage.storageClass", "cannot apply to the claim that claimName names. Remove one.")
    if storage.access_mode == "ReadWriteOnce" and config.tensorboard.enabled and config.training.worker.gpus:
        yield Problem(
            "tensorboard.enabled",
            "true, but TensorBoard would hold the ReadWriteOnce volume on a node that may have no GPU. "
            "Use a ReadWriteMany volume, or turn TensorBoard off.",
        )
    if config.cluster.namespace.startswith("kube-"):
        yield Problem("cluster.namespace", f"{config.cluster.namespace} is reserved. Drop the kube- prefix.")


@checks.reads("queue", "cluster.existing")
def _queue(config: Config) -> Iterator[Problem]:
    queue, platform = config.platform.queue, config.run.platform
    if queue.name and not platform.queue:
        yield Problem("queue.name", "has no use while queue.enabled is false. Remove one.")
    elif queue.quota.model_dump(exclude_none=True) and not (platform.queue and platform.owns_queue):
        yield Problem("queue.quota", "is for a queue that the stack makes. Set queue.enabled, and no queue.name.")


@checks.reads("cluster.members", "cluster.admins", "cluster.existing")
def _members(config: Config) -> Iterator[Problem]:
    cluster = config.cluster
    for member in () if cluster.existing else cluster.members:
        try:
            TypeAdapter(Principal).validate_python(member)
        except ValidationError:
            yield Problem("cluster.members", f"{show(member)} is not the ARN of an IAM role or user.")
        if principal(member) in map(principal, cluster.admins):
            yield Problem("cluster.members", f"{member} is an admin too, and so can do all that already. Remove one.")
