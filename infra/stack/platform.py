"""Everything on AWS that `Training` runs on."""

import pulumi

from tfeks.config import Config
from tfeks.manifests.addons import persistent_volumes

from . import history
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
    """Export `pinned` under that name: the next update reads it, to keep the zones and the file system."""

    def __init__(self, name: str, config: Config, opts: pulumi.ResourceOptions | None = None) -> None:
        before = history.recall(config)
        site = locate(config, before)
        super().__init__("tfeks:index:Platform", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        network = Network("network", site, child)
        cluster = Cluster("cluster", config, site, network, child)
        nodes = Nodes("nodes", config, site, network, cluster, child)
        addons = Addons("addons", config, site, cluster, nodes, child)
        storage = Storage("storage", config, site, network, cluster, before, child)
        submit = Submitter(self, name, cluster.provider)

        self.provider, self.kubeconfig, self.cluster_name = cluster.provider, cluster.kubeconfig, cluster.name
        self.file_system_id, self.training_role_name = storage.file_system_id, addons.training_role.name
        self.ready = [nodes.system, nodes.gpu, *addons.ready, *storage.ready]
        self.volumes = {
            claim: submit(volume, name=f"volume-{claim}")
            for claim, volume in persistent_volumes(config, storage.handle).items()
        }
        self.ci_role_arn: pulumi.Output[str] | None = None
        if repository := config.ci.github_repository:
            access = PreviewAccess("ci", repository, config.ci.oidc_provider_arn, site, cluster, child)
            self.ci_role_arn = access.role.arn

        choices = Pinned(None, storage.made, storage.deletable, site.region, site.zones, site.gpu_zone, site.creator)
        self.pinned = vars(choices) | {"volume": storage.file_system_id}
        self.register_outputs({})
