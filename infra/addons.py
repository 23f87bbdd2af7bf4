"""The EKS add-ons, cluster-autoscaler and the device plugins, with their IAM roles."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_aws as aws

from tfeks.catalog import versions
from tfeks.config import Config
from tfeks.manifests import addons, devices
from tfeks.manifests.common import SERVICE_ACCOUNT

from . import iam
from .cluster import EksCluster
from .lookups.site import Site
from .nodes import Nodes
from .objects import ObjectMaker


class Addons(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        config: Config,
        site: Site,
        cluster: EksCluster,
        nodes: Nodes,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Addons", name, None, opts)
        self._prefix, self._site, self._cluster = name, site, cluster
        make, platform = ObjectMaker(self, name, cluster.provider), config.platform
        datasets = iam.read_datasets(site, platform.storage.datasets.values())

        # The provider waits until an add-on's pods run, so a node without taints must exist first.
        basics = [self._addon(addon, [nodes.system]) for addon in ("coredns", "eks-pod-identity-agent")]
        efs = "service-role/AmazonEFSCSIDriverPolicy"
        drivers = [self._driver("aws-efs-csi-driver", "efs-csi-controller-sa", basics, managed=[efs])]
        if datasets:
            drivers.append(
                self._driver(
                    versions.S3_DRIVER,
                    "s3-csi-driver-sa",
                    basics,
                    statements=datasets,
                    configuration={"node": {"tolerateAllTaints": True}},
                )
            )

        self.training_role, training = self._identity(platform.cluster.namespace, SERVICE_ACCOUNT, datasets)
        rights = site.cluster_name.apply(lambda known: iam.autoscaling(site, known))
        _, scaling = self._identity(addons.NAMESPACE, addons.AUTOSCALER, rights)
        access = [make(item) for item in addons.autoscaler_access()]
        if addons.has_fallbacks(platform):
            access.append(make(addons.autoscaler_priorities([group.pattern for group in site.groups])))
        spec = site.cluster_name.apply(lambda known: addons.autoscaler(config, known)["spec"])
        # A pod that starts before its Pod Identity association exists never gets credentials.
        autoscaler = make(addons.autoscaler(config, "") | {"spec": spec}, [*basics, scaling, *access])

        self.ready = [*basics, *drivers, training, autoscaler]
        if platform.serving.run:  # not in `ready`: nothing has to wait for it
            self._addon(versions.METRICS_SERVER, basics)
        self.ready += make.each(devices.plugins(platform), nodes.training)
        self.register_outputs({})

    def _addon(self, addon: str, needs: Sequence[pulumi.Resource], **rest: Any) -> pulumi.Resource:
        return aws.eks.Addon(
            f"{self._prefix}-{addon}",
            cluster_name=self._cluster.name,
            addon_name=addon,
            addon_version=self._site.addons.get(addon),
            resolve_conflicts_on_create="OVERWRITE",  # EKS starts its own copy of CoreDNS
            resolve_conflicts_on_update="OVERWRITE",
            tags=self._site.tags,
            opts=pulumi.ResourceOptions(parent=self, depends_on=needs),
            **rest,
        )

    def _driver(
        self,
        addon: str,
        account: str,
        needs: Sequence[pulumi.Resource],
        *,
        managed: Sequence[str] = (),
        statements: Sequence[iam.Statement] = (),
        configuration: dict[str, Any] | None = None,
    ) -> pulumi.Resource:
        label = f"{self._prefix}-{account}"
        role, grants = iam.role(label, self, self._site, iam.POD_TRUST, managed=managed, statements=statements)
        return self._addon(
            addon,
            [*needs, *grants],
            pod_identity_associations=[{"service_account": account, "role_arn": role.arn}],
            configuration_values=json.dumps(configuration) if configuration else None,
        )

    def _identity(
        self, namespace: str, account: str, statements: iam.Statements
    ) -> tuple[aws.iam.Role, pulumi.Resource]:
        label = f"{self._prefix}-{account}"
        role, grants = iam.role(label, self, self._site, iam.POD_TRUST, statements=statements)
        return role, aws.eks.PodIdentityAssociation(
            label,
            cluster_name=self._cluster.name,
            namespace=namespace,
            service_account=account,
            role_arn=role.arn,
            tags=self._site.tags,
            opts=pulumi.ResourceOptions(parent=self, depends_on=grants),
        )
