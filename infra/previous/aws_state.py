"""The AWS resources in the stack's state."""

from dataclasses import dataclass
from typing import Any

Outputs = dict[str, Any]


@dataclass(frozen=True)
class AwsState:
    resources: list[tuple[str, Outputs]]  # each with its type

    def _all(self, kind: str) -> list[Outputs]:
        return [outputs for token, outputs in self.resources if token.startswith(f"aws:{kind}:")]

    def _first(self, kind: str, key: str) -> str | None:
        return next((each.get(key) for each in self._all(kind)), None)

    def within(self, region: str | None) -> "AwsState":
        """Without what a change of `aws:region` leaves behind."""
        return AwsState([(token, each) for token, each in self.resources if each.get("region", region) == region])

    @property
    def cluster_name(self) -> str | None:
        return self._first("eks/cluster", "name")

    @property
    def planned_cluster_name(self) -> str | None:
        """The log group has the cluster's name in its own, and is created first."""
        group = self._first("cloudwatch/logGroup", "name")
        return group and group.removeprefix("/aws/eks/").removesuffix("/cluster")

    @property
    def version(self) -> str | None:
        return self._first("eks/cluster", "version")

    @property
    def addons(self) -> dict[str, str]:
        return {each["addonName"]: each["addonVersion"] for each in self._all("eks/addon") if each.get("addonVersion")}

    @property
    def node_groups(self) -> list[Outputs]:
        return self._all("eks/nodeGroup")

    def user_data(self, node_group: Outputs) -> str | None:
        ending = f"/{node_group.get('launchTemplate', {}).get('id')}"
        templates = self._all("ec2/launchTemplate")
        return next((each.get("userData") for each in templates if each.get("arn", "").endswith(ending)), None)

    @property
    def own_file_system(self) -> str | None:
        arn = self._first("efs/fileSystem", "arn")
        return arn and arn.rpartition("/")[2]

    @property
    def mounted_file_system(self) -> str | None:
        return self._first("efs/mountTarget", "fileSystemId")

    @property
    def has_github_provider(self) -> bool:
        return bool(self._all("iam/openIdConnectProvider"))
