"""What AWS itself still has of a stack, whatever Pulumi's state says."""

from collections.abc import Iterator

from tfeks.doctor.account import Account, tag


def of_stack(account: Account) -> list[dict]:
    return [{"Name": "tag:tfeks:stack", "Values": [account.stack]}]


def instances(account: Account) -> list[dict]:
    live = {"Name": "instance-state-name", "Values": ["pending", "running", "stopping", "stopped"]}
    groups = account.ec2.describe_instances(Filters=[*of_stack(account), live])["Reservations"]
    return [each for group in groups for each in group["Instances"]]


def gpu_nodes(account: Account) -> list[str]:
    return [each["InstanceId"] for each in instances(account) if (tag(each["Tags"], "Name") or "").endswith("-gpu")]


def billing_by_the_hour(account: Account) -> Iterator[str]:
    ec2, ours = account.ec2, of_stack(account)
    yield from (f"instance {each['InstanceId']}" for each in instances(account))
    gateways = ec2.describe_nat_gateways(Filters=ours)["NatGateways"]
    yield from (f"NAT gateway {each['NatGatewayId']}" for each in gateways if each["State"] != "deleted")
    yield from (f"address {each['AllocationId']}" for each in ec2.describe_addresses(Filters=ours)["Addresses"])
    clusters = _all(account, "eks", "list_clusters", "clusters")
    yield from (f"cluster {name}" for name in clusters if name.startswith(f"{account.project}-{account.stack}-"))


def everything(account: Account) -> Iterator[str]:
    ec2, ours = account.ec2, of_stack(account)
    yield from billing_by_the_hour(account)
    yield from (f"disk {each['VolumeId']}" for each in ec2.describe_volumes(Filters=ours)["Volumes"])
    yield from (f"VPC {each['VpcId']}" for each in ec2.describe_vpcs(Filters=ours)["Vpcs"])
    for each in _all(account, "efs", "describe_file_systems", "FileSystems"):
        if account.has_name_of_stack(each["Tags"]) and each["LifeCycleState"] not in ("deleting", "deleted"):
            yield f"file system {each['FileSystemId']}"
    prefix = f"/aws/eks/{account.project}-{account.stack}-"
    groups = _all(account, "logs", "describe_log_groups", "logGroups", logGroupNamePrefix=prefix)
    yield from (f"log group {each['logGroupName']}" for each in groups)


def _all(account: Account, service: str, operation: str, key: str, **arguments: str) -> list:
    return (
        account.session.client(service).get_paginator(operation).paginate(**arguments).build_full_result().get(key, [])
    )
