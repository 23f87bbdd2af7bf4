"""The EFS file system, its access point and its mount targets. docs/guides/data.md describes its lifecycle."""

from __future__ import annotations

import pulumi
import pulumi_aws as aws

from tfeks.catalog.identities import OWNER_TAG
from tfeks.manifests.common import USER

from .cluster import EksCluster
from .lookups.site import Site
from .network import Network

_NFS = 2049
# The same for every stack and namespace, so that a reused file system shows its old runs.
_ROOT = "/tfeks"


class EfsStorage(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        site: Site,
        network: Network,
        cluster: EksCluster | None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Storage", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        chosen = site.file_system
        if chosen.reused is None:
            self.file_system_id = aws.efs.FileSystem(
                name,
                encrypted=True,
                throughput_mode="elastic",  # a nearly empty file system has almost no bursting throughput
                tags=site.named("data") | {OWNER_TAG: site.owner},
                opts=pulumi.ResourceOptions(parent=self, retain_on_delete=not chosen.deletable),
            ).id
        else:
            self.file_system_id = pulumi.Output.from_input(chosen.reused)

        aws.efs.BackupPolicy(
            name,
            file_system_id=self.file_system_id,
            backup_policy={"status": "ENABLED"},
            opts=pulumi.ResourceOptions(parent=self, retain_on_delete=True),  # deleting it turns backups off
        )
        access_point = aws.efs.AccessPoint(
            name,
            file_system_id=self.file_system_id,
            posix_user={"uid": USER, "gid": USER},
            root_directory={
                "path": _ROOT,
                "creation_info": {"owner_uid": USER, "owner_gid": USER, "permissions": "0775"},
            },
            tags=site.named("data"),
            opts=child,
        )
        self.handle = pulumi.Output.format("{}::{}", self.file_system_id, access_point.id)

        group = aws.ec2.SecurityGroup(
            name, vpc_id=network.vpc.id, description="NFS from the cluster", tags=site.named("data"), opts=child
        )
        self.ready: list[pulumi.Resource] = []
        if cluster:
            rule = aws.vpc.SecurityGroupIngressRule(
                name,
                security_group_id=group.id,
                referenced_security_group_id=cluster.security_group_id,
                ip_protocol="tcp",
                from_port=_NFS,
                to_port=_NFS,
                tags=site.tags,
                opts=child,
            )
            self.ready.append(rule)
        self.ready += [
            aws.efs.MountTarget(
                f"{name}-{zone}",
                file_system_id=self.file_system_id,
                subnet_id=subnet.id,
                security_groups=[group.id],
                opts=child,
            )
            for zone, subnet in network.private.items()
        ]
        self.register_outputs({})
