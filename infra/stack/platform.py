"""Everything on AWS that `Training` runs on."""

import pulumi
import pulumi_kubernetes as k8s

from tfeks.catalog import versions
from tfeks.config import Config
from tfeks.manifests import queue
from tfeks.manifests.addons import persistent_volumes

from . import history, state
from .addons import Addons
from .ci import PreviewAccess
from .cluster import Cluster
from .history import Pinned
from .network import Network
from .nodes import Nodes
from .objects import Submitter
from .site import locate
from .storage import Storage


class Platform(pulumi.ComponentResource):
    """Export `pinned` under that name: the next update reads it, to keep what this one chose."""

    def __init__(self, name: str, config: Config, opts: pulumi.ResourceOptions | None = None) -> None:
        site = locate(config.platform, history.recall(config), state.read())
        super().__init__("tfeks:index:Platform", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        network = Network("network", site, child)
        cluster = Cluster("cluster", config.platform, site, network, child)
        nodes = Nodes("nodes", config.platform, site, network, cluster, child)
        addons = Addons("addons", config.platform, site, cluster, nodes, child)
        storage = Storage("storage", site, network, cluster, child)
        submit = Submitter(self, name, cluster.provider)

        self.provider, self.kubeconfig, self.cluster_name = cluster.provider, cluster.kubeconfig, cluster.name
        self.connection = cluster.connection
        self.file_system_id, self.training_role_name = storage.file_system_id, addons.training_role.name
        self.ready = [nodes.system, nodes.gpu, *addons.ready, *storage.ready]
        if config.run.platform.queue:
            kueue = k8s.helm.v3.Release(
                f"{name}-kueue",
                name="kueue",
                namespace="kueue-system",
                create_namespace=True,
                chart=versions.KUEUE_CHART,
                version=versions.KUEUE,
                values=queue.chart_values(),
                opts=pulumi.ResourceOptions(
                    parent=self, provider=cluster.provider, depends_on=[nodes.system, *addons.ready]
                ),
            )
            self.ready.append(kueue)
        self.volumes = {
            claim: submit(volume, name=f"volume-{claim}")
            for claim, volume in persistent_volumes(config, storage.handle, site.bucket_regions).items()
        }
        self.ci_role_arn: pulumi.Output[str] | None = None
        if repository := config.ci.github_repository:
            access = PreviewAccess("ci", repository, site, cluster, child)
            self.ci_role_arn = access.role.arn

        choices = Pinned(
            made=site.file_system.reused is None,
            deletable=site.file_system.deletable,
            found=site.file_system.found,
            region=site.region,
            zones=site.zones,
            gpu_zone=site.gpu_zone,
            creator=site.creator,
            owner=site.owner,
            version=config.cluster.version,
            addons=site.addons,
            bucket_regions=site.bucket_regions,
        )
        self.pinned = vars(choices) | {"volume": storage.file_system_id, "cluster_name": site.cluster_name}
        self.register_outputs({})
