"""The platform: what lives for months. docs/reference/configuration.md is generated from these models."""

import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ..catalog import versions
from ..catalog.instances import Instance, instances
from . import fields as f
from . import values
from .fields import Ingress, Section, between, key, one_of
from .serving import ServingSpec

DEFAULT_POOL = "gpu"
_DISK_GIB = 100
SYSTEM_DISK_GIB = 50  # holds the training image too, for CPU-only runs
AUTOSCALER_IDLE_SECONDS = 10 * 60  # its default. It also removes no node this soon after adding one
_BOOT_AND_DRAIN_SECONDS = 5 * 60
_FIRST_POOL_KEYS = (
    *("instanceType", "extraInstanceTypes", "minSize", "maxSize", "spot", "diskGiB", "zone", "zones"),
    *("onDemandFallback", "capacityReservation", "capacityBlock"),
)
# A pool's name is part of its node groups' names, which EKS limits to 63 characters.
PoolName = Annotated[
    str,
    BeforeValidator(values.matching(r"[a-z0-9](?:[-a-z0-9]{0,22}[a-z0-9])?", "at most 24 of a-z, 0-9 and hyphens")),
]
ReservationId = Annotated[
    str, BeforeValidator(values.matching(r"cr-[0-9a-f]{8,17}", "a reservation's id, like cr-0123456789abcdef0"))
]


def pool_key(name: str) -> str:
    return "cluster.gpuNodes" if name == DEFAULT_POOL else f"cluster.pools.{name}"


class GpuNodes(Section):
    instance_type: f.InstanceType = key("g4dn.xlarge", "Instance type of the training nodes.")
    extra_instance_types: Annotated[tuple[f.InstanceType, ...], f.OneOrMore] = key(
        [], "With `spot`: further types with as many GPUs, for when the first is sold out."
    )
    min_size: Annotated[int, between(0, 450)] = key(0, "Nodes that stay, and bill, when nothing runs.")
    max_size: Annotated[int, between(1, 450)] = key(4, "Most nodes at once.")
    spot: f.Flag = key(False, "Use Spot instances. A reclaimed node costs no retry.")
    disk_gib: Annotated[int, between(20, 16384)] = key(
        _DISK_GIB, "Root disk of each node. Above the default, it holds images and scratch space in place of NVMe."
    )
    zone: f.Zone | None = key(None, "Zone of the training nodes. Unset: one that offers the type.")
    zones: Annotated[tuple[f.Zone, ...], f.OneOrMore] = key([], "Further zones, tried in turn when one is sold out.")
    on_demand_fallback: f.Flag = key(False, "With `spot`: rent on demand when no zone has Spot capacity.")
    capacity_reservation: ReservationId | None = key(None, "Take the nodes in `zone` from this reservation.")
    capacity_block: f.Flag = key(False, "The reservation is a Capacity Block.")
    efa: f.Flag = key(False, "Give nodes [all the EFA devices](../guides/cluster.md#efa) of their type.")
    keep_warm: f.Seconds = key("10m", "How long an idle node waits, and bills, for the next run.")

    @property
    def shapes(self) -> list[Instance | None]:
        """A node of each type. None is for one that the catalog lacks."""

        def node(shape: Instance) -> Instance:
            disk = self.uses_nvme * shape.nvme_gb * 10**9 or self.disk_gib * 2**30
            return replace(shape, disk_bytes=disk, uses_efa=self.efa)

        return [shape and node(shape) for shape in map(instances().get, self.instance_types)]

    @property
    def idle_seconds(self) -> int:
        """For which a node bills with no pod on it."""
        return max(self.keep_warm, AUTOSCALER_IDLE_SECONDS) + _BOOT_AND_DRAIN_SECONDS

    @property
    def instance_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.instance_type, *self.extra_instance_types)))

    @property
    def further_zones(self) -> tuple[str, ...]:
        return tuple(zone for zone in dict.fromkeys(self.zones) if zone != self.zone)

    @property
    def most_nodes(self) -> int:
        """Without a queue. Each zone and purchase type has a group, and each group must hold a whole run."""
        return self.max_size * (1 + len(self.further_zones)) * (1 + self.on_demand_fallback)

    @property
    def uses_nvme(self) -> bool:
        """An instance's NVMe may be smaller than the disk that the user has asked for."""
        return self.disk_gib <= _DISK_GIB


class SystemNodes(Section):
    instance_type: f.InstanceType = key("t3.large", "Instance type of the CPU nodes that run the add-ons.")
    count: Annotated[int, between(1, 450)] = key(1, "Number of CPU nodes.")

    @property
    def shape(self) -> Instance | None:
        found = instances().get(self.instance_type)
        return found and replace(found, disk_bytes=SYSTEM_DISK_GIB * 2**30)


class Existing(Section):
    context: f.Text = Field(description="The kubeconfig context of the cluster.")
    kubeconfig: f.Text | None = key(None, "Path of the kubeconfig. Unset: `KUBECONFIG` or `~/.kube/config`.")


class Cluster(Section):
    name: f.ClusterName | None = key(
        None, "Name of the EKS cluster. Unset: the name it has, or `PROJECT-STACK-` and six random characters."
    )
    version: Annotated[str, one_of(*versions.KUBERNETES), BeforeValidator(values.kubernetes_version)] = key(
        versions.DEFAULT_KUBERNETES, f"Kubernetes version: {', '.join(versions.KUBERNETES)}."
    )
    addon_versions: dict[Annotated[str, one_of(*versions.ADDONS)], f.AddonVersion] = key(
        {}, "`ADD-ON: version`. The others keep theirs, and take EKS's default when `version` changes."
    )
    parked: f.Flag = key(False, "Remove all that bills by the hour, and keep the data.")
    gpu_nodes: GpuNodes = key({}, "")
    pools: dict[PoolName, GpuNodes] = key({}, "More node pools, as `NAME:` and the keys of `gpuNodes`.")
    system_nodes: SystemNodes = key({}, "")
    admins: Annotated[tuple[f.Principal, ...], f.OneOrMore] = key(
        [], "ARNs of more IAM roles and users with cluster admin."
    )
    members: Annotated[tuple[f.Text, ...], f.OneOrMore] = key(
        [], "ARNs of IAM roles and users who may submit, watch, fetch and stop runs. Existing cluster: user names."
    )
    api_access_cidrs: Annotated[tuple[f.Cidr, ...], f.OneOrMore, Field(min_length=1, max_length=40)] | None = key(
        None, "IPv4 ranges that may reach the API endpoint. Unset: any."
    )
    existing: Existing | None = key(None, "Run on this cluster and make no AWS resource.")
    namespace: f.Label = key("training", "Namespace of the runs.")

    @property
    def all_pools(self) -> dict[str, GpuNodes]:
        return {DEFAULT_POOL: self.gpu_nodes, **self.pools}


class Storage(Section):
    size: f.Bytes = key("100Gi", "Size of the claim. EFS ignores it and grows as needed.")
    on_destroy: Annotated[Literal["retain", "delete"], one_of("retain", "delete")] = key(
        "retain", "`retain` or `delete`: what `pulumi destroy` does with the results."
    )
    file_system_id: f.FileSystemId | None = key(
        None, "Use this EFS file system. Unset: the stack's own, or the one it retained."
    )
    storage_class: f.ObjectName | None = key(None, "Existing cluster: class of the claim. Unset: the default.")
    access_mode: Annotated[str, one_of("ReadWriteMany", "ReadWriteOnce")] = key(
        "ReadWriteMany", "Existing cluster: `ReadWriteOnce` keeps all pods on one node."
    )
    claim_name: f.ObjectName | None = key(None, "Existing cluster: use this claim, and its namespace as it is.")
    datasets: dict[f.DatasetName, f.S3Prefix] = key({}, "`NAME: s3://bucket/prefix`, read-only at `/datasets/NAME`.")


class Quota(Section):
    gpus: Annotated[int, between(0, 10**6)] | None = key(
        None, "GPUs in use at once, per pool. Unset: what it holds, or no limit."
    )
    cpu: f.Millicores | None = key(None, "Cap on the pods' requests, per pool. Unset: as for `gpus`.")
    memory: f.Bytes | None = key(None, "Cap on the pods' requests, per pool. Unset: as for `gpus`.")


class Queue(Section):
    enabled: f.Flag | None = key(None, "Queue runs in Kueue. Unset: on, but off on an existing cluster without `name`.")
    name: f.Label | None = key(None, "Use this LocalQueue of the namespace, and make none.")
    quota: Quota = key({}, "")


class Tensorboard(Section):
    enabled: f.Flag = key(False, "Keep a TensorBoard over all runs going. `tfeks tensorboard` needs none.")
    image: f.Image | None = key(
        None, f"Unset: `{versions.TENSORBOARD_IMAGE}`, or `training.image` on an existing cluster."
    )
    ingress: Ingress | None = key(None, "Publish TensorBoard, which has no login of its own.")


class Ci(Section):
    github_repository: f.Repository | None = key(None, "`owner/name`: makes the role for previews.")
    oidc_provider_arn: f.OidcProvider | None = key(None, "GitHub's OIDC provider. Unset: found, or else made.")


@dataclass(frozen=True)
class PlatformSpec:
    region: str | None
    cluster: Cluster
    storage: Storage
    tensorboard: Tensorboard
    ci: Ci
    queue: Queue
    serving: ServingSpec = field(default_factory=ServingSpec)


class HelperPods(Section):
    """For TensorBoard and the transfer pod. An existing cluster may serve no other image than the training one."""

    image: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: tuple[dict[str, Any], ...] = ()


class PlatformInfo(Section):
    """What a run needs to know of its cluster. It holds nothing secret."""

    stack: str  # as PROJECT/STACK
    namespace: str
    suffix: str = ""  # of object names, in a namespace that other stacks may share
    claim: str
    single_node: bool  # the claim is ReadWriteOnce
    datasets: dict[str, str]
    existing: bool  # the stack did not make the cluster, so its nodes are unknown
    gpu_nodes: GpuNodes
    pools: dict[str, GpuNodes] = Field(default_factory=dict)
    system_nodes: SystemNodes
    helpers: HelperPods
    # Pulumi replaces a ConfigMap whose text changes, so this is written only if it is set.
    tensorboard_image: str | None = Field(None, exclude_if=lambda image: image is None)
    version: str
    secrets: tuple[str, ...]  # their names
    queue: str | None = None  # the LocalQueue
    owns_queue: bool
    quota: Quota
    resources: tuple[str, ...] = Field((), exclude_if=lambda names: not names)  # that the queue covers beside the usual

    def as_json(self) -> str:
        """A teammate's tfeks 0.2 refuses a pool with a key that it does not know, but skips one at the top."""
        data, later = self.model_dump(mode="json", by_alias=True), dict[str, dict[str, Any]]()
        defaults = GpuNodes().model_dump(mode="json", by_alias=True)
        for name, pool in {DEFAULT_POOL: data["gpuNodes"], **data["pools"]}.items():
            for each in [each for each in pool if each not in _FIRST_POOL_KEYS]:
                if (value := pool.pop(each)) != defaults[each]:
                    later.setdefault(name, {})[each] = value
        return json.dumps(data | ({"poolKeys": later} if later else {}), separators=(",", ":"), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "PlatformInfo":
        """A later tfeks may have written it, so unknown keys are skipped."""
        data = json.loads(text)
        for name, keys in data.get("poolKeys", {}).items():
            (data["gpuNodes"] if name == DEFAULT_POOL else data["pools"][name]).update(keys)
        return cls.model_validate(data, extra="ignore")

    @property
    def all_pools(self) -> dict[str, GpuNodes]:
        return {DEFAULT_POOL: self.gpu_nodes, **self.pools}

    def pool(self, name: str) -> GpuNodes:
        """An unknown name is refused by a check, and the other checks go on with the default pool."""
        return self.pools.get(name, self.gpu_nodes)
