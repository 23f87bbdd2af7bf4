"""The platform's resources in the stack's state.

The outputs that history.py reads are stored only at the end of an update. The state also has what an update
created before it failed.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi.runtime import proto, rpc, settings

Outputs = dict[str, Any]
_RETRIES = 4


@dataclass(frozen=True)
class State:
    resources: list[tuple[str, Outputs]]  # each with its type

    def _all(self, kind: str) -> list[Outputs]:
        return [outputs for token, outputs in self.resources if token.startswith(f"aws:{kind}:")]

    def _first(self, kind: str, key: str) -> str | None:
        return next((each.get(key) for each in self._all(kind)), None)

    def within(self, region: str) -> "State":
        """Without what a change of `aws:region` leaves behind."""
        return State([(token, each) for token, each in self.resources if each.get("region", region) == region])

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


def read() -> State:
    if pulumi.runtime.is_dry_run() and _is_new():
        return State([])
    listed = read_stack("readStackResourceOutputs", "stackName").get("outputs", {})
    return State([(each["type"], each.get("outputs", {})) for urn, each in listed.items() if "tfeks:index:" in urn])


def _is_new() -> bool:
    """Older Pulumi CLIs crash when asked for the resources of a stack that has had no update."""
    # Every update registers this provider, and a preview knows its id only if it is in the state.
    urn = f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::pulumi:providers:pulumi::default"
    try:
        return not isinstance(_invoke("getResource", urn=urn)["id"], str)
    except Exception:  # mocks have no such resource
        return False


def read_stack(function: str, argument: str) -> dict[str, Any]:
    """Calls one of the engine's functions with this stack's name."""
    name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    for _ in range(_RETRIES):
        # With `pulumi login --local`, a read fails if it meets the update's own write of the state.
        with suppress(Exception):
            return _invoke(function, **{argument: name})
        time.sleep(0.2)
    return _invoke(function, **{argument: name})


def _invoke(function: str, **arguments: str) -> dict[str, Any]:
    # pulumi.runtime.invoke would resolve the resource references in the state, and fail, as none is registered yet.
    request = proto.ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}", acceptResources=False)
    request.args.update(arguments)
    monitor: Any = settings.get_monitor()
    answer: dict[str, Any] = rpc.deserialize_properties_unwrap_secrets(getattr(monitor.Invoke(request), "return"))[0]
    return answer
