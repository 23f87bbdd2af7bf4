"""Who may do what."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache

import parliament
import pytest

from tests.infra.mocks import ACCOUNT, MAIN, REGION, Cloud, Result, run

GITHUB = "token.actions.githubusercontent.com"
DATASETS = {"images": "s3://shared/train/", "all": "s3://whole"}


@cache
def stack(repository: str = "owner/name", provider: str | None = None) -> Result:
    ci = {"githubRepository": repository, "oidcProviderArn": provider}
    return run(REGION | {"tfeks:ci": ci, "tfeks:storage": {"datasets": DATASETS}})


def statements(role_arn: str) -> list[dict]:
    (name,) = (each.outputs["name"] for each in stack().all("aws:Role") if each.outputs["arn"] == role_arn)
    assert name not in [each["role"] for each in stack().all("aws:RolePolicyAttachment")]
    policies = [json.loads(each["policy"]) for each in stack().all("aws:RolePolicy") if each["role"] == name]
    return [statement for policy in policies for statement in policy["Statement"]]


def trust(result: Result) -> dict:
    (role,) = (each for each in result.all("aws:Role") if each.outputs["arn"] == result.outputs["ci_role_arn"])
    (statement,) = json.loads(role["assumeRolePolicy"])["Statement"]
    return statement


def test_every_policy_passes_parliament():
    documents = [json.loads(each["policy"]) for each in stack().all("aws:RolePolicy")]
    for role in stack().all("aws:Role"):
        document = json.loads(role["assumeRolePolicy"])
        # parliament wants a resource, which in a trust policy is the role itself.
        document["Statement"][0]["Resource"] = role.outputs["arn"]
        documents.append(document)
    findings = [found for each in documents for found in parliament.analyze_policy_string(json.dumps(each)).findings]
    # It knows no OIDC provider, and so none of GitHub's condition keys.
    assert [found for found in findings if GITHUB not in found.detail] == []


def test_datasets_are_readable_within_their_prefixes_and_nowhere_else():
    (driver,) = stack().one("aws:Addon", "mountpoint")["podIdentityAssociations"]
    for role_arn in (driver["roleArn"], stack().one("aws:PodIdentityAssociation", "training")["roleArn"]):
        granted = statements(role_arn)
        assert {action for each in granted for action in each["Action"]} == {"s3:GetObject", "s3:ListBucket"}
        keys = ["shared/train/a", "shared/train-secret/a", "shared/a", "whole/a", "wholesale/a"]
        readable = [key for key in keys if any(fnmatchcase(f"arn:aws:s3:::{key}", s["Resource"]) for s in granted)]
        assert readable == ["shared/train/a", "whole/a"]
        (listing,) = (each for each in granted if each["Resource"].endswith(":shared"))
        (volume,) = (
            each["spec"]
            for each in stack().all("kubernetes:PersistentVolume")
            if each["spec"]["csi"].get("volumeAttributes", {}).get("bucketName") == "shared"
        )
        assert f"prefix {listing['Condition']['StringLike']['s3:prefix'].removesuffix('*')}" in volume["mountOptions"]


def test_without_datasets_or_a_repository_nothing_is_granted_for_them():
    result = run(REGION)
    assert not any("s3:" in each["policy"] for each in result.all("aws:RolePolicy"))
    assert not any("s3" in each["addonName"] for each in result.all("aws:Addon"))
    assert not result.all("aws:AccessEntry") and "ci_role_arn" not in result.outputs


@pytest.mark.parametrize(
    ("repository", "subject", "trusted"),
    [
        ("owner/name", "repo:owner/name:pull_request", True),
        ("owner/name", "repo:owner@1/name@2:pull_request", True),
        ("owner/name", "repo:owner/name-2:pull_request", False),
        ("owner/name", "repo:owner2@1/name@2:pull_request", False),
        ("owner/name", "repo:owner@1/name2@2:pull_request", False),
        ("owner/name", "repo:owner@1/other@3:ref:refs/heads/x/name@2", False),
        ("owner@1/name@2", "repo:owner/name:pull_request", True),
        ("owner@1/name@2", "repo:owner@1/name@2:pull_request", True),
        ("owner@1/name@2", "repo:owner@1/name@3:pull_request", False),
    ],
)
def test_the_preview_role_trusts_one_repository(repository, subject, trusted):
    condition = trust(stack(repository))["Condition"]
    assert condition["StringEquals"][f"{GITHUB}:aud"] in stack().one("aws:OpenIdConnectProvider")["clientIdLists"]
    assert any(fnmatchcase(subject, pattern) for pattern in condition["StringLike"][f"{GITHUB}:sub"]) == trusted


def test_the_accounts_oidc_provider_is_found_and_the_stacks_own_stays_declared():
    config, first = REGION | {"tfeks:ci": {"githubRepository": "owner/name"}}, stack()
    assert run(config, first.deployed()).all("aws:OpenIdConnectProvider")
    again = run(config, first.destroyed())
    assert not again.all("aws:OpenIdConnectProvider") and trust(again) == trust(first)


def test_an_oidc_provider_that_would_reject_the_workflows_token_is_refused():
    other = {"type": "aws:OpenIdConnectProvider", "inputs": {"url": f"https://{GITHUB}", "clientIdLists": ["other"]}}
    result = run(REGION | {"tfeks:ci": {"githubRepository": "owner/name"}}, Cloud(resources=[other]))
    assert "--client-id sts.amazonaws.com" in result.refusal


def test_a_given_oidc_provider_is_used():
    arn = f"arn:aws:iam::{ACCOUNT}:oidc-provider/{GITHUB}"
    assert trust(stack(provider=arn))["Principal"] == {"Federated": arn}
    assert not stack(provider=arn).all("aws:OpenIdConnectProvider")
    assert trust(stack())["Principal"] == {"Federated": stack().one("aws:OpenIdConnectProvider").outputs["arn"]}


# What terraform-provider-aws calls for each lookup.
CALLS = {
    "aws.get_caller_identity": "",
    "aws.get_availability_zones": "ec2:DescribeAvailabilityZones",
    "aws.get_regions": "ec2:DescribeRegions",
    "aws.ec2.get_instance_type_offerings": "ec2:DescribeInstanceTypeOfferings",
    "aws.ec2.get_network_interfaces": "ec2:DescribeNetworkInterfaces",
    "aws.efs.get_file_system": "elasticfilesystem:DescribeFileSystems elasticfilesystem:DescribeLifecycleConfiguration",
    "aws.eks.get_addon_version": "eks:DescribeAddonVersions",
    "aws.eks.get_node_group": "eks:DescribeNodegroup",
    "aws.iam.get_open_id_connect_provider": "iam:ListOpenIDConnectProviders iam:GetOpenIDConnectProvider",
    "aws.resourcegroupstaggingapi.get_resources": "tag:GetResources",
    "aws.s3.get_bucket": "",  # a denial also shows the region
}


def test_the_preview_role_can_ask_what_the_program_asks_and_can_change_nothing():
    arn = stack().outputs["ci_role_arn"]
    source = "".join(path.read_text() for path in (MAIN.parent / "infra").rglob("*.py"))
    needed = {action for name in re.findall(r"aws\.(?:\w+\.)?get_\w+", source) for action in CALLS[name].split()}
    assert {action for each in statements(arn) for action in each["Action"]} == needed | {"eks:DescribeCluster"}

    entry, binding = stack().one("aws:AccessEntry"), stack().one("kubernetes:ClusterRoleBinding", "preview")
    assert (entry["principalArn"], entry["kubernetesGroups"]) == (arn, [binding["subjects"][0]["name"]])
    assert not stack().all("aws:AccessPolicyAssociation")
