"""What a parked stack keeps of `Platform`, under the same names. None of it bills by the hour."""

from typing import Any

import pulumi

from tfeks import cost
from tfeks.config import Config
from tfeks.manifests.common import SERVICE_ACCOUNT

from . import iam, interruptions
from .ci import PreviewAccess
from .cluster import log_group
from .lookups.site import look_up_site
from .network import Network
from .platform import aws_outputs
from .previous import read_previous
from .storage import EfsStorage


def park(config: Config) -> dict[str, Any]:
    """Builds the stack and returns all its outputs."""
    previous = read_previous()
    site = look_up_site(config, previous)
    if pulumi.runtime.is_dry_run():
        interruptions.warn_of_parking(config, previous)

    platform = pulumi.ComponentResource("tfeks:index:Platform", "platform")
    child = pulumi.ResourceOptions(parent=platform)
    storage = EfsStorage("storage", site, Network("network", site, child, nat=False), None, child)
    # EKS can make a deleted log group again, and the next cluster of that name could then not be created.
    log_group("cluster", pulumi.ComponentResource("tfeks:index:Cluster", "cluster", None, child), site)
    # The user may have attached policies to this role, or named it in a bucket's policy.
    addons = pulumi.ComponentResource("tfeks:index:Addons", "addons", None, child)
    datasets = iam.read_datasets(site, config.storage.datasets.values())
    role, _ = iam.role(f"addons-{SERVICE_ACCOUNT}", addons, site, iam.POD_TRUST, statements=datasets)
    repository = config.ci.github_repository  # the pull request that unparks needs its preview too
    access = PreviewAccess("ci", repository, site, None, child) if repository else None
    platform.register_outputs({})

    return aws_outputs(config, site, storage, role.name, access) | {
        "cluster_name": site.cluster_name,
        "job_names": [],
        "cost": cost.estimate(config).as_dict(),
        "what_next": "pulumi config set --path cluster.parked false && pulumi up",
    }
