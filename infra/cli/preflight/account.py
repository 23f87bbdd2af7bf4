"""The AWS account, reached with the credentials that Pulumi would use for the stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import botocore.config

from ...catalog import price_list
from ...config import stackfile

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_efs import EFSClient
    from mypy_boto3_pricing import PricingClient
    from mypy_boto3_service_quotas import ServiceQuotasClient
    from mypy_boto3_sts import STSClient

# boto3's own limits would leave someone with no network waiting for minutes.
_PATIENCE = botocore.config.Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
_OTHER_CREDENTIALS = ("aws:accessKey", "aws:assumeRole", "aws:sharedCredentialsFiles", "aws:sharedConfigFiles")


@dataclass
class Account:
    region: str
    project: str
    stack: str
    profile: str | None = None
    unfollowed: tuple[str, ...] = ()  # stack keys that give Pulumi credentials which are not used here

    @classmethod
    def of_stack(cls, cwd: Path, stack: str | None, region: str) -> "Account":
        located, values = stackfile.locate(cwd, stack), stackfile.read(cwd, stack).values
        unfollowed = [key for key in values if key.startswith(_OTHER_CREDENTIALS)]
        profile = values.get("aws:profile")
        if isinstance(profile, dict):  # encrypted
            profile, unfollowed = None, [*unfollowed, "aws:profile"]
        name = located.name.split("/")[-1]
        return cls(region, located.project["name"], name, str(profile) if profile else None, tuple(unfollowed))

    def owns(self, tags: Sequence[Any]) -> bool:
        """Whether a resource with these tags is this stack's."""
        found = {tag["Key"]: tag["Value"] for tag in tags}
        return (found.get("tfeks:project"), found.get("tfeks:stack")) == (self.project, self.stack)

    def command(self, *words: str) -> list[str]:
        """An `aws` command that goes to this account."""
        return ["aws", *words, "--region", self.region, *(("--profile", self.profile) if self.profile else ())]

    @cached_property
    def session(self) -> boto3.Session:
        return boto3.Session(profile_name=self.profile, region_name=self.region)

    @cached_property
    def sts(self) -> "STSClient":
        return self.session.client("sts", config=_PATIENCE)

    @cached_property
    def ec2(self) -> "EC2Client":
        return self.session.client("ec2", config=_PATIENCE)

    @cached_property
    def efs(self) -> "EFSClient":
        return self.session.client("efs", config=_PATIENCE)

    @cached_property
    def quotas(self) -> "ServiceQuotasClient":
        return self.session.client("service-quotas", config=_PATIENCE)

    @cached_property
    def pricing(self) -> "PricingClient":
        return self.session.client("pricing", price_list.ENDPOINT_REGION, config=_PATIENCE)
