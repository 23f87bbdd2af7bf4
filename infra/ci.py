"""The role with which one repository's pull requests run `pulumi preview`."""

from __future__ import annotations

import pulumi
import pulumi_aws as aws

from tfeks.manifests import addons

from . import iam
from .cluster import EksCluster
from .lookups.aws import GITHUB
from .lookups.site import Site
from .objects import ObjectMaker


class PreviewAccess(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        repository: str,
        site: Site,
        cluster: EksCluster | None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:PreviewAccess", name, None, opts)
        provider_arn: pulumi.Input[str] | None = site.github_provider
        if provider_arn is None:
            provider_arn = aws.iam.OpenIdConnectProvider(
                name,
                url=f"https://{GITHUB}",
                client_id_lists=["sts.amazonaws.com"],
                tags=site.tags,
                # An account can have only one provider for GitHub, so other roles may depend on it.
                opts=pulumi.ResourceOptions(parent=self, retain_on_delete=True),
            ).arn
        trust = iam.pull_request_trust(provider_arn, repository)
        rights = site.cluster_name.apply(lambda known: iam.preview(site, known))
        self.role, _ = iam.role(name, self, site, trust, statements=rights)
        if cluster:
            self._admit(name, site, cluster)
        self.register_outputs({})

    def _admit(self, name: str, site: Site, cluster: EksCluster) -> None:
        aws.eks.AccessEntry(
            name,
            cluster_name=cluster.name,
            principal_arn=self.role.arn,
            kubernetes_groups=[addons.PREVIEW_GROUP],
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self),
        )
        make = ObjectMaker(self, name, cluster.provider)
        for item in addons.preview_access():
            make(item)
