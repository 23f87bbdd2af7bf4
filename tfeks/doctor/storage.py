"""The stack's file systems and datasets."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from botocore.exceptions import ClientError

from ..catalog.identities import OWNER_TAG, owner
from ..manifests.addons import split_url
from .account import Account, tag
from .findings import CheckResult, code


def reusable(account: Account, file_system_id: str) -> Iterator[CheckResult]:
    try:
        found = account.efs.describe_file_systems(FileSystemId=file_system_id).get("FileSystems", [])
    except ClientError as error:
        if code(error) != "FileSystemNotFound":
            raise
        found = []
    if not found:
        fix = "Check the id, aws:region and the account."
        yield CheckResult("failed", f"{file_system_id} does not exist in {account.region}.", fix)
    elif (state := found[0]["LifeCycleState"]) not in ("available", "updating"):
        yield CheckResult("failed", f"{file_system_id} is in the state {state}.")
    elif zone := found[0].get("AvailabilityZoneName"):
        fix = "Copy the data to a regional file system."
        yield CheckResult("failed", f"{file_system_id} is in {zone} alone, but the stack mounts it in each zone.", fix)
    elif vpc := _foreign_vpc(account, file_system_id):
        message = f"{file_system_id} is mounted in {vpc['VpcId']}, and EFS allows one VPC at a time."
        if account.cluster_name is None and account.has_name_of_stack(vpc.get("Tags", [])):
            fix = "That is fine if this stack made that VPC in an update that failed, but not if a colleague's did."
            yield CheckResult("warning", message, fix)
        else:
            yield CheckResult("failed", message, "Destroy the stack that uses it, or delete its mount targets.")
    elif not found[0].get("Encrypted"):
        yield CheckResult("warning", f"{file_system_id} is not encrypted.")
    else:
        yield CheckResult("ok", f"{file_system_id} is available.")


def _foreign_vpc(account: Account, file_system_id: str) -> Mapping[str, Any] | None:
    pages = account.efs.get_paginator("describe_mount_targets").paginate(FileSystemId=file_system_id)
    vpc = next((target["VpcId"] for page in pages for target in page.get("MountTargets", [])), None)
    if vpc is None:
        return None
    # The filter, unlike VpcIds, is no error for a VPC in another account.
    described = account.ec2.describe_vpcs(Filters=[{"Name": "vpc-id", "Values": [vpc]}]).get("Vpcs", [])
    if not described:
        return {"VpcId": vpc}
    return None if account.owns(described[0].get("Tags", [])) else described[0]


def retained(account: Account, given: str | None) -> Iterator[CheckResult]:
    """Lists the file systems that earlier stacks of this name left, and what `pulumi up` does about them."""
    pages = account.efs.get_paginator("describe_file_systems").paginate()
    named = [each for page in pages for each in page.get("FileSystems", []) if account.has_name_of_stack(each["Tags"])]
    detached = [each for each in named if not each["NumberOfMountTargets"] and each["FileSystemId"] != given]
    owners = {each["FileSystemId"]: tag(each["Tags"], OWNER_TAG) for each in detached}
    candidates = [name for name, theirs in owners.items() if theirs is None or theirs == owner(account.caller)]
    searching = not given and not account.cluster_name
    for each in detached:
        name, gib = each["FileSystemId"], each["SizeInBytes"]["Value"] / 2**30
        label = f"{name} ({gib:,.1f} GiB, made on {each['CreationTime']:%Y-%m-%d})"
        use = shlex.join(["pulumi", "config", "set", "--stack", account.stack, "--path", "storage.fileSystemId", name])
        delete = shlex.join(account.command("efs", "delete-file-system", "--file-system-id", name))
        fix = f"To see its runs again: {use}\nTo delete it with its data: {delete}"
        if name not in candidates:
            yield CheckResult("ok", f"{label} belongs to {owners[name]}, so this stack leaves it alone.")
        elif searching and len(candidates) > 1:
            yield CheckResult("failed", f"{label} is one of {len(candidates)}, and `pulumi up` cannot choose.", fix)
        elif owners[name] is None:
            reuse = " `pulumi up` will reuse it." * searching
            message = f"{label} is not attached, and still bills.{reuse} It names no owner: check that it is yours."
            yield CheckResult("warning", message, fix)
        elif searching:
            message = f"{label} still bills. `pulumi up` will reuse it."
            yield CheckResult("warning", message, f"To delete it with its data: {delete}")
        else:
            yield CheckResult("warning", f"{label} is not attached, and still bills.", fix)
    if not detached:
        yield CheckResult("ok", "None is left behind.")


def dataset(account: Account, url: str) -> Iterator[CheckResult]:
    """Checked with the caller's rights. A bucket's own policy may still treat the stack's roles differently."""
    bucket, prefix = split_url(url)
    try:
        listed = account.s3.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
    except ClientError as error:
        if code(error) != "NoSuchBucket":
            raise
        yield CheckResult("failed", f"The bucket {bucket} does not exist.", "Check its name, or create it first.")
        return
    region = listed["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", account.region)
    if not listed.get("Contents"):
        yield CheckResult("failed", f"{url}/ is empty.", "Name the folder that holds the files, or upload them first.")
    elif region != account.region:
        message = f"{bucket} is in {region}, so every read is billed as traffic between regions."
        yield CheckResult("warning", message, f"Copy the data to a bucket in {account.region}.")
    else:
        yield CheckResult("ok", f"{url}/ has files, in {region}.")
