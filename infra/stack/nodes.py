"""The two node groups: a fixed one for add-ons, and a tainted one for training that scales from zero."""

import base64
from typing import Any

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks

from tfeks.config.platform import PlatformSpec
from tfeks.manifests.addons import accelerator
from tfeks.manifests.common import GPU, GROUP_LABEL

from . import iam
from .cluster import Cluster
from .network import Network
from .site import Site, Tags

_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly")
_STANDARD_IMAGE, _NVIDIA_IMAGE = "AL2023_x86_64_STANDARD", "AL2023_x86_64_NVIDIA"
# Holds the training image too, for CPU-only runs.
_SYSTEM_DISK_GIB = 50
# On cgroup v2 an OOM kill ends the whole container, so the launcher could not record it or restart the task.
# EKS merges this with its own NodeConfig, as the launch template names no image.
_USER_DATA = """\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="tfeks"

--tfeks
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      singleProcessOOMKill: true

--tfeks--
"""


class Nodes(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        platform: PlatformSpec,
        site: Site,
        network: Network,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Nodes", name, None, opts)
        role, grants = iam.role(name, self, site, iam.NODE_TRUST, managed=_POLICIES)

        def group(kind: str, disk_gib: int, zones: list[str], suffix: str = "", **rest: Any) -> eks.ManagedNodeGroup:
            template = self._template(f"{name}-{kind}", site.named(kind), disk_gib)
            return eks.ManagedNodeGroup(
                f"{name}-{kind}{suffix}",
                cluster=cluster.eks,
                version=platform.cluster.version,  # with a launch template it would not follow the cluster's
                node_role_arn=role.arn,
                subnet_ids=[network.private[zone].id for zone in zones],
                launch_template={"id": template.id, "version": template.latest_version.apply(str)},
                tags=site.tags,
                opts=pulumi.ResourceOptions(parent=self, depends_on=[cluster.eks, *grants, *network.ready]),
                **rest,
            )

        system, gpu, model = platform.cluster.system_nodes, platform.cluster.gpu_nodes, accelerator(platform)
        self.system = group(
            "system",
            _SYSTEM_DISK_GIB,
            site.zones,
            ami_type=_STANDARD_IMAGE,
            instance_types=[system.instance_type],
            scaling_config={"min_size": system.count, "desired_size": system.count, "max_size": system.count},
            labels={GROUP_LABEL: "system"},
        )
        desired = min(max(site.gpu_nodes_now or 0, gpu.min_size), gpu.max_size)
        self.gpu = group(
            "gpu",
            gpu.disk_gib,
            [site.gpu_zone],  # with several zones, Auto Scaling would terminate busy nodes to rebalance
            # EKS rejects a minimum above the current desired size, so a new minSize makes a new group.
            suffix=f"-min{gpu.min_size}" if gpu.min_size else "",
            ami_type=_NVIDIA_IMAGE if model else _STANDARD_IMAGE,
            instance_types=list(gpu.instance_types),
            capacity_type="SPOT" if gpu.spot else "ON_DEMAND",
            scaling_config={"min_size": gpu.min_size, "desired_size": desired, "max_size": gpu.max_size},
            ignore_scaling_changes=site.gpu_nodes_now is None,
            # Without this label cluster-autoscaler adds more nodes until the new ones report their GPUs.
            labels={GROUP_LABEL: "gpu", **({"k8s.amazonaws.com/accelerator": model} if model else {})},
            # cluster-autoscaler ignores a taint without a value.
            taints=[{"key": GPU, "value": "true", "effect": "NO_SCHEDULE"}],
        )
        self.register_outputs({})

    def _template(self, name: str, tags: Tags, disk_gib: int) -> aws.ec2.LaunchTemplate:
        """Sets no security group: EKS would then stop attaching the cluster security group."""
        return aws.ec2.LaunchTemplate(
            name,
            block_device_mappings=[
                {
                    "device_name": "/dev/xvda",
                    "ebs": {
                        "volume_size": disk_gib,
                        "volume_type": "gp3",
                        "encrypted": "true",
                        "delete_on_termination": "true",
                    },
                }
            ],
            user_data=base64.b64encode(_USER_DATA.encode()).decode(),
            # A pod is two hops from the metadata service, so a limit of 1 hides the node's credentials.
            metadata_options={"http_endpoint": "enabled", "http_tokens": "required", "http_put_response_hop_limit": 1},
            # A node group's own tags do not reach its instances.
            tag_specifications=[
                {"resource_type": kind, "tags": tags} for kind in ("instance", "volume", "network-interface")
            ],
            tags=tags,
            opts=pulumi.ResourceOptions(parent=self),
        )
