"""The control plane, its admins, and the Kubernetes provider that is bound to it."""

from __future__ import annotations

import json

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks
import pulumi_kubernetes as k8s

from tfeks.catalog import versions
from tfeks.catalog.identities import principal
from tfeks.config.platform import PlatformSpec
from tfeks.manifests.identity import digest
from tfeks.manifests.team import MEMBERS_GROUP

from .lookups.site import Site
from .network import Network


class EksCluster(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        platform: PlatformSpec,
        site: Site,
        network: Network,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Cluster", name, None, opts)
        settings, release = platform.cluster, versions.KUBERNETES[platform.cluster.version]
        logs = log_group(name, self, site)
        self.eks = eks.Cluster(
            name,
            name=site.cluster_name,
            version=settings.version,
            upgrade_policy={"support_type": "EXTENDED" if release.extended_support else "STANDARD"},
            vpc_id=network.vpc.id,
            private_subnet_ids=[network.private[zone].id for zone in site.zones],
            authentication_mode=eks.AuthenticationMode.API,
            skip_default_node_group=True,
            skip_default_security_groups=True,
            endpoint_private_access=True,  # so apiAccessCidrs need not include the nodes
            endpoint_public_access=True,
            public_access_cidrs=list(settings.api_access_cidrs or ["0.0.0.0/0"]),  # if unset, EKS keeps the old list
            enabled_cluster_log_types=["audit", "authenticator"],
            kube_proxy_addon_options=eks.KubeProxyAddonOptionsArgs(version=site.addons.get("kube-proxy")),
            vpc_cni_options=eks.VpcCniOptionsArgs(addon_version=site.addons.get("vpc-cni"), enable_network_policy=True),
            # Without this, even empty, the component copies the shell's AWS_PROFILE into the state.
            provider_credential_opts=eks.KubeconfigOptionsArgs(profile_name=pulumi.Config("aws").get("profile")),
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self, depends_on=[logs]),
        )
        self.name: pulumi.Output[str] = pulumi.Output.all(site.cluster_name, self.eks.urn).apply(lambda both: both[0])
        # With the default groups skipped, this is EKS's cluster security group, which nodes and pods are in.
        self.security_group_id = self.eks.cluster_security_group_id
        kubeconfig: pulumi.Output[str] = self.eks.kubeconfig_json.apply(_with_credentials)
        self.kubeconfig: pulumi.Output[str] = pulumi.Output.secret(kubeconfig)
        # It holds no token, and an output that is not secret can be read without the stack's passphrase.
        self.connection = pulumi.Output.unsecret(kubeconfig.apply(lambda text: {"kubeconfig": text}))
        # EKS creates an access entry for the cluster's creator, and rejects a second one.
        others = {principal(arn): arn for arn in settings.admins if principal(arn) != site.creator}
        admins = [self._admin(f"{name}-admin-{digest(key)}", arn, site) for key, arn in others.items()]
        for key, arn in {principal(arn): arn for arn in settings.members if principal(arn) != site.creator}.items():
            # Under an admin's name, because a principal has one entry, and may move between the two lists.
            self._entry(f"{name}-admin-{digest(key)}", arn, site, [MEMBERS_GROUP])
        self.provider = k8s.Provider(
            name,
            kubeconfig=self.kubeconfig,
            # A recreated cluster can have the same name and ARN, but always has a new security group.
            cluster_identifier=self.security_group_id,
            # An admin who destroys the stack needs their access until the last object is gone.
            opts=pulumi.ResourceOptions(parent=self, depends_on=admins),
        )
        self.register_outputs({})

    def _entry(self, name: str, arn: str, site: Site, groups: list[str] | None = None) -> aws.eks.AccessEntry:
        return aws.eks.AccessEntry(
            name,
            cluster_name=self.name,
            principal_arn=arn,
            kubernetes_groups=groups,
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self, delete_before_replace=True),
        )

    def _admin(self, name: str, arn: str, site: Site) -> pulumi.Resource:
        entry = self._entry(name, arn, site)
        return aws.eks.AccessPolicyAssociation(
            name,
            cluster_name=self.name,
            principal_arn=entry.principal_arn,
            policy_arn=f"arn:{site.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
            access_scope={"type": "cluster"},
            opts=pulumi.ResourceOptions(parent=self),
        )


def log_group(name: str, parent: pulumi.Resource, site: Site) -> aws.cloudwatch.LogGroup:
    """Otherwise EKS creates this log group itself, with no retention limit, and never deletes it."""
    return aws.cloudwatch.LogGroup(
        name,
        name=pulumi.Output.format("/aws/eks/{}/cluster", site.cluster_name),
        retention_in_days=30,
        tags=site.tags,
        opts=pulumi.ResourceOptions(parent=parent),
    )


def _with_credentials(kubeconfig: str) -> str:
    """Adds the stack's profile and role, which pulumi-eks omits. By default EKS admits no other identity."""
    settings = pulumi.Config("aws")
    roles = settings.get_object("assumeRoles") or [{}]
    options = {"--profile": settings.get("profile"), "--role-arn": roles[-1].get("roleArn")}
    words = [word for option, value in options.items() if value for word in (option, value)]
    if not (words and kubeconfig):
        return kubeconfig
    document = json.loads(kubeconfig)
    for user in document.get("users", []):
        user["user"]["exec"]["args"] += words
    return json.dumps(document)
