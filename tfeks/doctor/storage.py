"""The stack's file systems."""

import shlex
from collections.abc import Iterator

from botocore.exceptions import ClientError

from .account import Account
from .findings import Verdict, code


def reusable(account: Account, file_system_id: str) -> Iterator[Verdict]:
    try:
        found = account.efs.describe_file_systems(FileSystemId=file_system_id).get("FileSystems", [])
    except ClientError as error:
        if code(error) != "FileSystemNotFound":
            raise
        found = []
    if not found:
        fix = "Check the id, aws:region and the account."
        yield Verdict("failed", f"{file_system_id} does not exist in {account.region}.", fix)
    elif (state := found[0]["LifeCycleState"]) not in ("available", "updating"):
        yield Verdict("failed", f"{file_system_id} is in the state {state}.")
    elif zone := found[0].get("AvailabilityZoneName"):
        fix = "Copy the data to a regional file system."
        yield Verdict("failed", f"{file_system_id} is in {zone} alone, but the stack mounts it in each zone.", fix)
    elif vpc := _foreign_vpc(account, file_system_id):
        fix = "Destroy the stack that uses it, or delete its mount targets."
        yield Verdict("failed", f"{file_system_id} is mounted in {vpc}, and EFS allows one VPC at a time.", fix)
    elif not found[0].get("Encrypted"):
        yield Verdict("warning", f"{file_system_id} is not encrypted.")
    else:
        yield Verdict("ok", f"{file_system_id} is available.")


def _foreign_vpc(account: Account, file_system_id: str) -> str | None:
    pages = account.efs.get_paginator("describe_mount_targets").paginate(FileSystemId=file_system_id)
    vpc = next((target["VpcId"] for page in pages for target in page.get("MountTargets", [])), None)
    if vpc is None:
        return None
    # The filter, unlike VpcIds, is no error for a VPC in another account.
    described = account.ec2.describe_vpcs(Filters=[{"Name": "vpc-id", "Values": [vpc]}]).get("Vpcs", [])
    return None if any(account.owns(each.get("Tags", [])) for each in described) else vpc


def left_behind(account: Account, in_use: str | None) -> Iterator[Verdict]:
    pages = account.efs.get_paginator("describe_file_systems").paginate()
    detached = [
        each
        for page in pages
        for each in page.get("FileSystems", [])
        if account.owns(each["Tags"]) and not each["NumberOfMountTargets"] and each["FileSystemId"] != in_use
    ]
    for each in detached:
        name, gib = each["FileSystemId"], each["SizeInBytes"]["Value"] / 2**30
        reuse = ["pulumi", "config", "set", "--stack", account.stack, "--path", "storage.fileSystemId", name]
        delete = account.command("efs", "delete-file-system", "--file-system-id", name)
        yield Verdict(
            "warning",
            f"{name} ({gib:,.1f} GiB, made on {each['CreationTime']:%Y-%m-%d}) is not attached, and still bills.",
            f"To see its runs again: {shlex.join(reuse)}\nTo delete it with its data: {shlex.join(delete)}",
        )
    if not detached:
        yield Verdict("ok", "None is left behind.")
