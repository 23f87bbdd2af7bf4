"""The AWS account, reached with the credentials that Pulumi would use for the stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import botocore.config

from ..catalog import price_list
from ..config import stackfile

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_efs import EFSClient
    from mypy_boto3_freetier import FreeTierClient
    from mypy_boto3_pricing import PricingClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_service_quotas import ServiceQuotasClient
    from mypy_boto3_sts import STSClient

# With boto3's default timeouts, a check without a network takes minutes to fail.
_TIMEOUTS = botocore.config.Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
_OTHER_CREDENTIALS = ("accessKey", "assumeRoleWithWebIdentity", "sharedCredentialsFiles", "sharedConfigFiles")
_ROLE_ARGUMENTS = {"roleArn": "RoleArn", "externalId": "ExternalId", "sessionName": "RoleSessionName"}


def tag(tags: Sequence[Any], key: str) -> str | None:
    return next((each["Value"] for each in tags if each["Key"] == key), None)


@dataclass
class Account:
    region: str
    project: str
    stack: str  # perhaps organization/project/stack
    cluster_name: str | None = None  # None: the stack is not deployed
    profile: str | None = None
    roles: tuple[dict[str, Any], ...] = ()  # aws:assumeRoles
    unsupported_keys: tuple[str, ...] = ()  # credential settings of the stack that doctor cannot use

    @classmethod
    def of_stack(cls, cwd: Path, stack: str | None, region: str) -> "Account":
        located, values = stackfile.locate(cwd, stack), stackfile.read(cwd, stack).values
        account = cls(region, located.project["name"], located.name)
        unsupported_keys = [f"aws:{key}" for key in _OTHER_CREDENTIALS if f"aws:{key}" in values]
        # An encrypted value is a map here.
        profile, roles = values.get("aws:profile"), values.get("aws:assumeRoles") or []
        if isinstance(profile, dict):
            unsupported_keys.append("aws:profile")
        elif profile:
            account.profile = str(profile)
        if isinstance(roles, list) and all(isinstance(role, dict) and "roleArn" in role for role in roles):
            account.roles = tuple(roles)
        else:
            unsupported_keys.append("aws:assumeRoles")
        account.unsupported_keys = tuple(unsupported_keys)
        return account

    def has_name_of_stack(self, tags: Sequence[Any]) -> bool:
        """True also for an earlier stack of this name, and for a colleague's."""
        return (tag(tags, "tfeks:project"), tag(tags, "tfeks:stack")) == (self.project, self.stack.split("/")[-1])

    def owns(self, tags: Sequence[Any]) -> bool:
        """Whether a VPC, address or instance is this stack's. Its name is the cluster's and one more word."""
        return self.has_name_of_stack(tags) and (tag(tags, "Name") or "").rpartition("-")[0] == self.cluster_name

    @cached_property
    def caller(self) -> str:
        return self.sts.get_caller_identity()["Arn"]

    def command(self, *words: str, region: str | None = None) -> list[str]:
        """An `aws` command that goes to this account."""
        profile = ("--profile", self.profile) if self.profile else ()
        return ["aws", *words, "--region", region or self.region, *profile]

    @cached_property
    def session(self) -> boto3.Session:
        session = boto3.Session(profile_name=self.profile, region_name=self.region)
        for role in self.roles:
            arguments: dict[str, Any] = {"RoleSessionName": "tfeks"}
            arguments |= {name: role[key] for key, name in _ROLE_ARGUMENTS.items() if key in role}
            sts = session.client("sts", config=_TIMEOUTS)
            keys = sts.assume_role(**arguments)["Credentials"]
            session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], self.region)
        return session

    @cached_property
    def sts(self) -> "STSClient":
        return self.session.client("sts", config=_TIMEOUTS)

    @cached_property
    def ec2(self) -> "EC2Client":
        return self.session.client("ec2", config=_TIMEOUTS)

    @cached_property
    def efs(self) -> "EFSClient":
        return self.session.client("efs", config=_TIMEOUTS)

    @cached_property
    def s3(self) -> "S3Client":
        return self.session.client("s3", config=_TIMEOUTS)

    @cached_property
    def quotas(self) -> "ServiceQuotasClient":
        return self.session.client("service-quotas", config=_TIMEOUTS)

    @cached_property
    def free_tier(self) -> "FreeTierClient":
        return self.session.client("freetier", "us-east-1", config=_TIMEOUTS)  # its only region

    @cached_property
    def pricing(self) -> "PricingClient":
        return self.session.client("pricing", price_list.ENDPOINT_REGION, config=_TIMEOUTS)
