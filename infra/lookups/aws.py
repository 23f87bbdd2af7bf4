"""Every question that the program asks AWS. `iam.preview` must allow each of them.

A user's test may answer each with `{}`, which stands for an empty account.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import pulumi_aws as aws

from ..refusal import Refusal

T = TypeVar("T")
GITHUB = "token.actions.githubusercontent.com"
# An invoke's error has no type or code, only the provider's text.
_ABSENT = re.compile(r"no matching|couldn't find resource|empty result|\): not found|NotFound")


def _ask(key: str, subject: str, lookup: Callable[..., T], **arguments: Any) -> T:
    """A failure is reported as a problem with the configuration key `key`."""
    try:
        return lookup(**arguments)
    except Exception as error:
        reason = " ".join(re.sub(r"invo\w+ of \S+ (failed|returned an error): ", "", str(error)).split())
        raise Refusal(key, f"cannot look up {subject}: {reason}") from None


def _find(key: str, subject: str, lookup: Callable[..., T], **arguments: Any) -> T | None:
    """None if AWS has no such thing."""
    try:
        return _ask(key, subject, lookup, **arguments)
    except Refusal as error:
        if _ABSENT.search(str(error)):
            return None
        raise


def caller() -> tuple[str, str]:
    """The account's id and the caller's ARN."""
    found = _ask("aws", "your identity", aws.get_caller_identity)
    return found.account_id, found.arn or ""


def zone_ids(region: str) -> dict[str, str]:
    listed = _ask("aws:region", f"the zones of {region}", aws.get_availability_zones)
    names = listed.names or [f"{region}a", f"{region}b"]
    return dict(zip(names, listed.zone_ids or names, strict=False))


def zones_offering(key: str, instance_type: str, among: set[str]) -> set[str]:
    offers = _ask(
        key,
        f"the zones that offer {instance_type}",
        aws.ec2.get_instance_type_offerings,
        location_type="availability-zone",
        filters=[{"name": "instance-type", "values": [instance_type]}],
    )
    return among if offers.locations is None else among & set(offers.locations)


def default_version(addon: str, kubernetes: str) -> str | None:
    subject = f"EKS's default version of {addon} for Kubernetes {kubernetes}"
    lookup = aws.eks.get_addon_version
    return _ask("cluster.addonVersions", subject, lookup, addon_name=addon, kubernetes_version=kubernetes).version


def desired_size(key: str, cluster: str, group: str) -> int | None:
    subject = f"the size of the node group {group}"
    found = _find(key, subject, aws.eks.get_node_group, cluster_name=cluster, node_group_name=group)
    return int(found.scaling_configs[0].desired_size) if found and found.scaling_configs else None


def github_provider() -> str | None:
    """The ARN of the account's OIDC provider for GitHub Actions."""
    key, lookup = "ci.oidcProviderArn", aws.iam.get_open_id_connect_provider
    found = _find(key, "the account's GitHub OIDC provider", lookup, url=f"https://{GITHUB}")
    if found and found.client_id_lists is not None and "sts.amazonaws.com" not in found.client_id_lists:
        raise Refusal(
            key,
            f"{found.arn} does not accept the audience sts.amazonaws.com. Add it with `aws iam "
            f"add-client-id-to-open-id-connect-provider --open-id-connect-provider-arn {found.arn} "
            "--client-id sts.amazonaws.com`.",
        )
    return found.arn if found else None


def file_systems(tags: Mapping[str, str]) -> dict[str, Mapping[str, str]]:
    """The tags of each file system that has at least `tags`, by id."""
    key = "storage.fileSystemId"
    listed = _ask(
        key,
        "this stack's retained file systems",
        aws.resourcegroupstaggingapi.get_resources,
        resource_type_filters=["elasticfilesystem:file-system"],
        tag_filters=[{"key": name, "values": [value]} for name, value in tags.items()],
    )
    names = sorted(each.resource_arn.rpartition("/")[2] for each in listed.resource_tag_mapping_lists or [])
    # The tagging API also lists resources that were deleted a while ago.
    described = {name: _find(key, name, aws.efs.get_file_system, file_system_id=name) for name in names}
    return {name: each.tags or {} for name, each in described.items() if each}


def is_mounted(file_system: str) -> bool:
    # The provider cannot list mount targets. Each has a network interface whose description names the file system.
    filters = [{"name": "description", "values": [f"*{file_system}*"]}]
    subject = f"the mount targets of {file_system}"
    return bool(_ask("storage.fileSystemId", subject, aws.ec2.get_network_interfaces, filters=filters).ids)


def bucket_region(key: str, bucket: str, likely: str) -> str:
    """Needs no right to the bucket: S3 denies access in the bucket's own region, and redirects in the others."""
    for region in _regions(key, likely):
        try:
            found = _find(key, f"the bucket {bucket}", aws.s3.get_bucket, bucket=bucket, region=region)
        except Refusal as error:
            if "StatusCode: 403" in str(error):
                return region
            if not re.search("StatusCode: (301|400)", str(error)):  # 400: the bucket is in an opt-in region
                raise
        else:
            if found is None:
                raise Refusal(key, f"the bucket {bucket} does not exist. Check its name, or create it first.")
            return found.bucket_region or region
    raise Refusal(
        key, f"the bucket {bucket} is in none of this account's regions. Enable its region, or copy the data."
    )


def _regions(key: str, first: str) -> Iterator[str]:
    yield first
    yield from sorted(set(_ask(key, "the account's regions", aws.get_regions).names or []) - {first})
