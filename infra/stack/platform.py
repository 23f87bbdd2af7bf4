"""Everything on AWS that `Training` runs on."""

from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from tfeks.catalog import versions
from tfeks.config import Config
from tfeks.config.platform import DEFAULT_POOL
from tfeks.config.problems import refuse
from tfeks.manifests import queue
from tfeks.manifests.addons import persistent_volumes
from tfeks.manifests.common import SERVICE_ACCOUNT

from . import history, iam, state
from .addons import Addons
from .ci import PreviewAccess
from .cluster import Cluster, log_group
from .history import Pinned
from .network import Network
from .nodes import Nodes
from .objects import Submitter
from .site import Site, locate
from .storage import Storage


class Platform(pulumi.ComponentResource):
    """Export `pinned` under that name: the next update reads it, to keep what this one chose."""

    def __init__(self, name: str, config: Config, opts: pulumi.ResourceOptions | None = None) -> None:
        if config.cluster.parked:
            raise refuse("cluster.parked", "true, but this program builds `Platform` itself. Call `deploy` instead.")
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
        self.ready = [nodes.system, *nodes.training, *addons.ready, *storage.ready]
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
        self.pinned = _pinned(config, site, storage)
        self.register_outputs({})


class ParkedPlatform(pulumi.ComponentResource):
    """What a parked stack keeps of `Platform`, under the same names. None of it bills by the hour."""

    def __init__(self, name: str, config: Config) -> None:
        site = locate(config.platform, history.recall(config), state.read())
        super().__init__("tfeks:index:Platform", name)
        child = pulumi.ResourceOptions(parent=self)
        storage = Storage("storage", site, Network("network", site, child, nat=False), None, child)
        # EKS can make a deleted log group again, and the next cluster of that name could then not be created.
        log_group("cluster", pulumi.ComponentResource("tfeks:index:Cluster", "cluster", None, child), site)
        # The user may have attached policies to this role, or named it in a bucket's policy.
        addons = pulumi.ComponentResource("tfeks:index:Addons", "addons", None, child)
        datasets = iam.read_datasets(site, config.storage.datasets.values())
        role, _ = iam.role(f"addons-{SERVICE_ACCOUNT}", addons, site, iam.POD_TRUST, statements=datasets)
        self.cluster_name, self.file_system_id = site.cluster_name, storage.file_system_id
        self.training_role_name = role.name
        repository = config.ci.github_repository  # the pull request that unparks needs its preview too
        self.ci_role_arn = PreviewAccess("ci", repository, site, None, child).role.arn if repository else None
        self.pinned = _pinned(config, site, storage)
        self.register_outputs({})


def _pinned(config: Config, site: Site, storage: Storage) -> dict[str, Any]:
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
    return vars(choices) | {"volume": storage.file_system_id, "cluster_name": site.cluster_name}
