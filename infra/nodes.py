"""The node groups: a fixed one for add-ons, and tainted ones for training that scale from zero."""

from __future__ import annotations

from typing import Any

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks

from tfeks.config.platform import AUTOSCALER_IDLE_SECONDS, SYSTEM_DISK_GIB, PlatformSpec
from tfeks.manifests.addons import accelerator
from tfeks.manifests.common import GPU, GROUP_LABEL

from . import iam
from .cluster import EksCluster
from .lookups.node_groups import NODE_TEMPLATE, NodeGroup, user_data
from .lookups.site import Site, Tags
from .network import Network

_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly")
_STANDARD_IMAGE, _NVIDIA_IMAGE = "AL2023_x86_64_STANDARD", "AL2023_x86_64_NVIDIA"


class Nodes(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        platform: PlatformSpec,
        site: Site,
        network: Network,
        cluster: EksCluster,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Nodes", name, None, opts)
        role, grants = iam.role(name, self, site, iam.NODE_TRUST, managed=_POLICIES)

        def group(kind: str, template: aws.ec2.LaunchTemplate, zones: list[str], **rest: Any) -> eks.ManagedNodeGroup:
            return eks.ManagedNodeGroup(
                f"{name}-{kind}",
                cluster=cluster.eks,
                version=platform.cluster.version,  # with a launch template it would not follow the cluster's
                node_role_arn=role.arn,
                subnet_ids=[network.private[zone].id for zone in zones],
                launch_template={"id": template.id, "version": template.latest_version.apply(str)},
                opts=pulumi.ResourceOptions(parent=self, depends_on=[cluster.eks, *grants, *network.ready]),
                **rest,
            )

        system = platform.cluster.system_nodes
        self.system = group(
            "system",
            self._template(f"{name}-system", site.named("system"), SYSTEM_DISK_GIB, user_data(nvme=False)),
            site.zones,
            ami_type=_STANDARD_IMAGE,
            instance_types=[system.instance_type],
            scaling_config={"min_size": system.count, "desired_size": system.count, "max_size": system.count},
            labels={GROUP_LABEL: "system"},
            tags=site.tags,
        )
        self.training: list[pulumi.Resource] = []
        templates: dict[str, aws.ec2.LaunchTemplate] = {}
        for each in site.groups:
            nodes, model, now = each.nodes, accelerator(each.nodes), site.sizes_now.get(each.name)
            # Another reservation makes another group, as EKS cannot update the busy nodes of a Capacity Block.
            kind = f"{each.pool}_{each.reservation}" if each.reservation else each.pool
            kind += f"_efa_{each.zone[-1]}" * nodes.efa  # a placement group has one zone
            if kind not in templates:
                tags = site.named(each.pool.replace("-", "_"))  # `tfeks doctor` takes the last word off the name
                rest = _reserved(each) | self._efa(f"{name}-{kind}", each, site, cluster)
                script = user_data(nodes.uses_nvme, nodes.efa)
                templates[kind] = self._template(f"{name}-{kind}", tags, nodes.disk_gib, script, **rest)
            desired = min(max(now or 0, each.min_size), nodes.max_size)
            made = group(
                # EKS rejects a minimum above the current desired size, so a new minSize makes a new group.
                f"{each.name}-min{each.min_size}" if each.min_size else each.name,
                templates[kind],
                [each.zone],
                ami_type=_NVIDIA_IMAGE if model else _STANDARD_IMAGE,
                instance_types=None if each.capacity_type == "CAPACITY_BLOCK" else list(nodes.instance_types),
                capacity_type=each.capacity_type,
                scaling_config={"min_size": each.min_size, "desired_size": desired, "max_size": nodes.max_size},
                ignore_scaling_changes=now is None,
                # Without this label cluster-autoscaler adds more nodes until the new ones report their GPUs.
                labels={GROUP_LABEL: each.pool, **({"k8s.amazonaws.com/accelerator": model} if model else {})},
                # cluster-autoscaler ignores a taint without a value.
                taints=[{"key": GPU, "value": "true", "effect": "NO_SCHEDULE"}],
                tags=site.tags | each.hints,
            )
            self.training.append(made)
            if nodes.keep_warm != AUTOSCALER_IDLE_SECONDS:
                self._keep_warm(f"{name}-{each.name}", made, nodes.keep_warm)
        self.register_outputs({})

    def _keep_warm(self, name: str, group: eks.ManagedNodeGroup, seconds: int) -> None:
        """cluster-autoscaler reads its options only from the Auto Scaling group, which EKS makes."""
        key = f"{NODE_TEMPLATE}/autoscaling-options/scaledownunneededtime"
        made: pulumi.Output[Any] = group.node_group
        resources = made.apply(lambda found: found and found.resources)  # a user's mocks may have none
        aws.autoscaling.Tag(
            name,
            autoscaling_group_name=resources.apply(lambda found: found[0].autoscaling_groups[0].name if found else ""),
            tag=aws.autoscaling.TagTagArgs(key=key, value=f"{seconds}s", propagate_at_launch=False),
            opts=pulumi.ResourceOptions(parent=self),
        )

    def _efa(self, name: str, group: NodeGroup, site: Site, cluster: EksCluster) -> dict[str, Any]:
        """The launch template's part in EFA: an interface on each network card, and nodes that are close together."""
        if not group.nodes.efa:
            return {}
        interfaces = [
            {
                "network_card_index": card,
                "device_index": min(card, 1),
                "interface_type": "efa-only" if card else "efa",  # the others take no address
                "security_groups": [cluster.security_group_id],
                "delete_on_termination": "true",
            }
            for card in range(min(shape.efa for shape in group.nodes.shapes if shape))
        ]
        if group.reservation:  # its nodes have their place already
            return {"network_interfaces": interfaces}
        close = aws.ec2.PlacementGroup(
            name, strategy="cluster", tags=site.tags, opts=pulumi.ResourceOptions(parent=self)
        )
        return {"network_interfaces": interfaces, "placement": {"group_name": close.name}}

    def _template(self, name: str, tags: Tags, disk_gib: int, script: str, **rest: Any) -> aws.ec2.LaunchTemplate:
        """EKS attaches the cluster security group only if this names none. An interface has to name it."""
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
            user_data=script,
            # A pod is two hops from the metadata service, so a limit of 1 hides the node's credentials.
            metadata_options={"http_endpoint": "enabled", "http_tokens": "required", "http_put_response_hop_limit": 1},
            # A node group's own tags do not reach its instances.
            tag_specifications=[
                {"resource_type": kind, "tags": tags} for kind in ("instance", "volume", "network-interface")
            ],
            tags=tags,
            opts=pulumi.ResourceOptions(parent=self),
            **rest,
        )


def _reserved(group: NodeGroup) -> dict[str, Any]:
    """The launch template's part in a reservation. For a Capacity Block, EKS wants the instance type there too."""
    if not group.reservation:
        return {}
    target = {"capacity_reservation_target": {"capacity_reservation_id": group.reservation}}
    block = {"instance_market_options": {"market_type": "capacity-block"}, "instance_type": group.nodes.instance_type}
    return {"capacity_reservation_specification": target, **(block if group.nodes.capacity_block else {})}
