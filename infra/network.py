"""The VPC: private subnets for nodes, one NAT gateway, and an S3 endpoint that bypasses the gateway."""

from __future__ import annotations

import pulumi
import pulumi_aws as aws

from tfeks.catalog.zones import subnet_ranges

from .lookups.site import Site


class Network(pulumi.ComponentResource):
    def __init__(self, name: str, site: Site, opts: pulumi.ResourceOptions | None = None, *, nat: bool = True) -> None:
        super().__init__("tfeks:index:Network", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        self.vpc = vpc = aws.ec2.Vpc(
            name,
            cidr_block="10.0.0.0/16",
            enable_dns_hostnames=True,  # EFS and the private API endpoint are found by name
            enable_dns_support=True,
            tags=site.named("vpc"),
            opts=child,
        )
        # The routes. Nodes depend on them, to join the cluster and to drain before deletion.
        self.ready: list[pulumi.Resource] = []

        def table(kind: str) -> aws.ec2.RouteTable:
            return aws.ec2.RouteTable(f"{name}-{kind}", vpc_id=vpc.id, tags=site.named(kind), opts=child)

        def subnet(zone: str, routes: aws.ec2.RouteTable, *, public: bool) -> aws.ec2.Subnet:
            label = f"{'public' if public else 'private'}-{zone}"
            made = aws.ec2.Subnet(
                f"{name}-{label}",
                vpc_id=vpc.id,
                availability_zone=zone,
                cidr_block=subnet_ranges(zone)[public],
                # Tells an ingress controller where its load balancers go.
                tags=site.named(label) | {f"kubernetes.io/role/{'elb' if public else 'internal-elb'}": "1"},
                opts=child,
            )
            self.ready.append(
                aws.ec2.RouteTableAssociation(
                    f"{name}-{label}", subnet_id=made.id, route_table_id=routes.id, opts=child
                )
            )
            return made

        outside, inside = table("public"), table("private")
        public = [subnet(zone, outside, public=True) for zone in site.zones]
        used = set(site.zones).union(*site.pool_zones.values())
        self.private = {zone: subnet(zone, inside, public=False) for zone in sorted(used)}

        gateway = aws.ec2.InternetGateway(name, vpc_id=vpc.id, tags=site.named("internet"), opts=child)
        if nat:
            online = pulumi.ResourceOptions(parent=self, depends_on=[gateway])
            address = aws.ec2.Eip(name, domain="vpc", tags=site.named("nat"), opts=online)
            translator = aws.ec2.NatGateway(
                name, allocation_id=address.id, subnet_id=public[0].id, tags=site.named("nat"), opts=online
            )
            self.ready.append(
                aws.ec2.Route(
                    f"{name}-private",
                    route_table_id=inside.id,
                    destination_cidr_block="0.0.0.0/0",
                    nat_gateway_id=translator.id,
                    opts=child,
                )
            )
        self.ready += [
            aws.ec2.Route(
                f"{name}-public",
                route_table_id=outside.id,
                destination_cidr_block="0.0.0.0/0",
                gateway_id=gateway.id,
                opts=child,
            ),
            aws.ec2.VpcEndpoint(
                f"{name}-s3",
                vpc_id=vpc.id,
                service_name=f"com.amazonaws.{site.region}.s3",
                vpc_endpoint_type="Gateway",
                route_table_ids=[inside.id],
                tags=site.named("s3"),
                opts=child,
            ),
        ]
        self.register_outputs({})
