"""The platform: what lives for months. docs/reference/configuration.md is generated from these models."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from ..catalog import versions
from . import fields as f
from . import values
from .fields import Ingress, Section, between, key, one_of
from .serving import ServingSpec

DEFAULT_POOL = "gpu"
_DISK_GIB = 100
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

    model_config = ConfigDict(extra="ignore")  # a later tfeks may have written it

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

    @property
    def all_pools(self) -> dict[str, GpuNodes]:
        return {DEFAULT_POOL: self.gpu_nodes, **self.pools}

    def pool(self, name: str) -> GpuNodes:
        """An unknown name is refused by a check, and the other checks go on with the default pool."""
        return self.pools.get(name, self.gpu_nodes)
