"""Everything on AWS that `Training` runs on."""

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from tfeks.catalog import versions
from tfeks.config import Config
from tfeks.config.platform import DEFAULT_POOL
from tfeks.manifests import queue
from tfeks.manifests.addons import persistent_volumes

from . import migrations
from .addons import Addons
from .ci import PreviewAccess
from .cluster import EksCluster
from .lookups.site import Site, look_up_site
from .network import Network
from .nodes import Nodes
from .objects import ObjectMaker
from .previous import read_previous
from .previous.pinned import Pinned
from .refusal import Refusal
from .storage import EfsStorage


class Platform(pulumi.ComponentResource):
    """Export `pinned` under that name: the next update reads it, to keep what this one chose."""

    def __init__(self, name: str, config: Config, opts: pulumi.ResourceOptions | None = None) -> None:
        if config.cluster.parked:
            raise Refusal("cluster.parked", "true, but this program builds `Platform` itself. Call `park` instead.")
        site = look_up_site(config, previous := read_previous())
        super().__init__("tfeks:index:Platform", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)

        network = Network("network", site, child)
        cluster = EksCluster("cluster", config.platform, site, network, child)
        nodes = Nodes("nodes", config.platform, site, network, cluster, child)
        addons = Addons("addons", config, site, cluster, nodes, child)
        storage = EfsStorage("storage", site, network, cluster, child)
        self.ready = [nodes.system, *nodes.training, *addons.ready, *storage.ready]
        if config.run.platform.queue:
            self.ready.append(self._kueue(f"{name}-kueue", config, cluster, [nodes.system, *addons.ready]))
        make = ObjectMaker(self, name, cluster.provider)
        self.volumes = {
            claim: make(migrations.with_earlier_attributes(volume, previous.objects), name=f"volume-{claim}")
            for claim, volume in persistent_volumes(config, storage.handle, site.bucket_regions).items()
        }
        repository = config.ci.github_repository
        access = PreviewAccess("ci", repository, site, cluster, child) if repository else None

        self.provider, self.kubeconfig, self.connection = cluster.provider, cluster.kubeconfig, cluster.connection
        self.outputs = aws_outputs(config, site, storage, addons.training_role.name, access)
        self.outputs |= {"cluster_name": cluster.name, "connection": self.connection}
        self.pinned = self.outputs["pinned"]
        self.register_outputs({})

    def _kueue(
        self, name: str, config: Config, cluster: EksCluster, needs: Sequence[pulumi.Resource]
    ) -> pulumi.Resource:
        return k8s.helm.v3.Release(
            name,
            name="kueue",
            namespace="kueue-system",
            create_namespace=True,
            chart=versions.KUEUE_CHART,
            version=versions.KUEUE,
            values=queue.chart_values(config),
            opts=pulumi.ResourceOptions(parent=self, provider=cluster.provider, depends_on=needs),
        )


def aws_outputs(
    config: Config, site: Site, storage: EfsStorage, training_role: pulumi.Output[str], access: PreviewAccess | None
) -> dict[str, Any]:
    """Those that a stack has whether it is parked or not."""
    choices = Pinned(
        made=site.file_system.reused is None,
        deletable=site.file_system.deletable,
        found=site.file_system.found,
        region=site.region,
        zones=site.zones,
        gpu_zone=site.pool_zones[DEFAULT_POOL][0],
        pool_zones={pool: site.pool_zones[pool][0] for pool in config.cluster.pools},
        parked=config.cluster.parked,
        creator=None if config.cluster.parked else site.creator,  # whoever unparks creates the next cluster
        owner=site.owner,
        version=config.cluster.version,
        addons=site.addons,
        bucket_regions=site.bucket_regions,
    )
    return {
        "file_system_id": storage.file_system_id,
        "training_role_name": training_role,
        **({"ci_role_arn": access.role.arn} if access else {}),
        "pinned": vars(choices) | {"volume": storage.file_system_id, "cluster_name": site.cluster_name},
    }
