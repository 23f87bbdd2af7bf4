"""Roles, and every IAM statement that the stack writes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pulumi
import pulumi_aws as aws

from tfeks.manifests.addons import split_url

from .lookups.aws import GITHUB
from .lookups.site import Site

Statement = dict[str, Any]
Statements = pulumi.Input[Sequence[Statement]]


def _allow(actions: str, **rest: Any) -> Statement:
    return {"Effect": "Allow", "Action": actions.split(), **rest}


NODE_TRUST = _allow("sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
POD_TRUST = _allow("sts:AssumeRole sts:TagSession", Principal={"Service": "pods.eks.amazonaws.com"})


def pull_request_trust(provider_arn: pulumi.Input[str], repository: str) -> Statement:
    """GitHub writes `owner@id/name@id` for newer repositories. Names cannot contain @, nor branches a colon."""
    with_ids = "/".join(part if "@" in part else f"{part}@*" for part in repository.split("/"))
    subjects = [f"repo:{spelling}:pull_request" for spelling in (re.sub("@[0-9]+", "", repository), with_ids)]
    return _allow(
        "sts:AssumeRoleWithWebIdentity",
        Principal={"Federated": provider_arn},
        Condition={"StringEquals": {f"{GITHUB}:aud": "sts.amazonaws.com"}, "StringLike": {f"{GITHUB}:sub": subjects}},
    )


def preview(site: Site, cluster: str) -> list[Statement]:
    """What lookups.py asks during a preview. AWS's ReadOnlyAccess would also read every bucket."""
    place = f"{site.region}:{site.account}"
    return [
        _allow(
            "ec2:DescribeAvailabilityZones ec2:DescribeInstanceTypeOfferings ec2:DescribeNetworkInterfaces "
            "ec2:DescribeRegions eks:DescribeAddonVersions iam:ListOpenIDConnectProviders tag:GetResources",
            Resource="*",
        ),
        _allow("eks:DescribeCluster", Resource=f"arn:{site.partition}:eks:{place}:cluster/{cluster}"),
        _allow("eks:DescribeNodegroup", Resource=f"arn:{site.partition}:eks:{place}:nodegroup/{cluster}/*/*"),
        _allow(
            "elasticfilesystem:DescribeFileSystems elasticfilesystem:DescribeLifecycleConfiguration",
            Resource=f"arn:{site.partition}:elasticfilesystem:{place}:file-system/*",
        ),
        _allow(
            "iam:GetOpenIDConnectProvider", Resource=f"arn:{site.partition}:iam::{site.account}:oidc-provider/{GITHUB}"
        ),
    ]


def autoscaling(site: Site, cluster: str) -> list[Statement]:
    place = f"{site.region}:{site.account}"
    return [
        _allow(
            "autoscaling:DescribeAutoScalingGroups autoscaling:DescribeAutoScalingInstances "
            "autoscaling:DescribeLaunchConfigurations autoscaling:DescribeScalingActivities autoscaling:DescribeTags "
            "ec2:DescribeImages ec2:DescribeInstanceTypes ec2:DescribeLaunchTemplateVersions "
            "ec2:GetInstanceTypesFromInstanceRequirements",
            Resource="*",
        ),
        # cluster-autoscaler reads the labels and taints of an empty group with this.
        _allow("eks:DescribeNodegroup", Resource=f"arn:{site.partition}:eks:{place}:nodegroup/{cluster}/*/*"),
        _allow(
            "autoscaling:SetDesiredCapacity autoscaling:TerminateInstanceInAutoScalingGroup",
            Resource=f"arn:{site.partition}:autoscaling:{place}:autoScalingGroup:*:autoScalingGroupName/*",
            Condition={"StringEquals": {f"aws:ResourceTag/k8s.io/cluster-autoscaler/{cluster}": "owned"}},
        ),
    ]


def read_datasets(site: Site, urls: Iterable[str]) -> list[Statement]:
    statements = []
    for bucket, prefix in sorted(set(map(split_url, urls))):
        arn = f"arn:{site.partition}:s3:::{bucket}"
        within = {"Condition": {"StringLike": {"s3:prefix": f"{prefix}*"}}} if prefix else {}
        statements += [
            _allow("s3:ListBucket", Resource=arn, **within),
            _allow("s3:GetObject", Resource=f"{arn}/{prefix}*"),
        ]
    return statements


def _document(statements: Statements) -> pulumi.Output[str]:
    return pulumi.Output.from_input({"Version": "2012-10-17", "Statement": statements}).apply(json.dumps)


def role(
    name: str,
    parent: pulumi.Resource,
    site: Site,
    trust: Statement,
    *,
    managed: Sequence[str] = (),
    statements: Statements = (),
) -> tuple[aws.iam.Role, list[pulumi.Resource]]:
    """Returns the role and its policies. Whatever assumes the role must depend on the policies."""
    child = pulumi.ResourceOptions(parent=parent)
    made = aws.iam.Role(name, assume_role_policy=_document([trust]), tags=site.tags, opts=child)
    grants: list[pulumi.Resource] = [
        aws.iam.RolePolicyAttachment(
            f"{name}-{policy.rpartition('/')[2]}",
            role=made.name,
            policy_arn=f"arn:{site.partition}:iam::aws:policy/{policy}",
            opts=child,
        )
        for policy in managed
    ]
    if isinstance(statements, pulumi.Output) or statements:
        grants.append(aws.iam.RolePolicy(name, role=made.name, policy=_document(statements), opts=child))
    return made, grants
