"""Runs the real `__main__.py` under Pulumi's mocks.

python -m tests.stack.mocks '{"aws:region": "us-west-2"}'    one run in a new process, for benchmarks
"""

import asyncio
import contextvars
import json
import logging
import runpy
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pulumi.runtime import mocks, settings, stack

from tests.engine.standins.values import decode, plain

MAIN = Path(__file__).parents[2] / "__main__.py"
REGION = {"aws:region": "us-west-2"}
ACCOUNT = "123456789012"
ZONES = {f"us-west-2{letter}": f"usw2-az{number}" for number, letter in enumerate("abcd", 1)}
KUBECONFIG = {"users": [{"name": "aws", "user": {"exec": {"command": "aws", "args": ["eks", "get-token"]}}}]}


@dataclass
class Cloud:
    """What invokes answer."""

    zones: dict[str, str] = field(default_factory=lambda: dict(ZONES))
    offerings: dict[str, list[str]] = field(default_factory=dict)  # a type that is missing is offered everywhere
    caller: str = f"arn:aws:iam::{ACCOUNT}:user/deployer"
    last_outputs: dict[str, Any] = field(default_factory=dict)
    silent: bool = False  # answers nothing, as the simplest mocks do


@dataclass
class Resource:
    urn: str
    request: Any  # the RegisterResourceRequest, which has the options
    inputs: dict[str, Any]  # with secrets in the clear
    outputs: dict[str, Any]

    @property
    def kind(self) -> str:
        """Such as `aws:Role`, `eks:Cluster` or `kubernetes:Job`."""
        package, _, member = self.request.type.split(":")
        return f"{package}:{member}"

    def __getitem__(self, key: str) -> Any:
        return self.inputs[key]


@dataclass
class Result:
    resources: dict[str, Resource] = field(default_factory=dict)
    invokes: list[str] = field(default_factory=list)
    exports: dict[str, Any] = field(default_factory=dict)  # with secrets marked
    warnings: list[str] = field(default_factory=list)
    refusal: str | None = None

    @property
    def outputs(self) -> dict[str, Any]:
        return plain(self.exports)

    def all(self, kind: str) -> list[Resource]:
        return [each for each in self.resources.values() if each.kind == kind]

    def one(self, kind: str, name: str = "") -> Resource:
        (found,) = (each for each in self.all(kind) if name in each.request.name)
        return found

    def objects(self) -> list[Resource]:
        return [each for each in self.resources.values() if each.kind.startswith("kubernetes:")]

    def needs(self, resource: Resource) -> set[str]:
        """The URNs that the engine makes before `resource`, and destroys after it."""
        found, pending = set(), list(resource.request.dependencies)
        while pending:
            if (urn := pending.pop()) not in found:
                found.add(urn)
                pending += self.resources[urn].request.dependencies
        return found


class _Providers(pulumi.runtime.Mocks):
    def __init__(self, cloud: Cloud, result: Result, preview: bool) -> None:
        self.cloud, self.result, self.preview = cloud, result, preview

    def new_resource(self, args):
        if args.typ == "eks:index:ManagedNodeGroup":
            return None, args.inputs  # the mock monitor resolves the reference to the cluster only if it is echoed
        if self.preview:
            return None, {}
        identifier = f"{args.typ.rpartition(':')[2]}-{args.name}".lower()
        if self.cloud.silent or args.typ.startswith("kubernetes:"):
            return identifier, {}
        if args.typ == "eks:index:Cluster":
            return None, {"kubeconfigJson": json.dumps(KUBECONFIG), "clusterSecurityGroupId": "sg-of-eks"}
        computed = {"name": identifier, "arn": f"arn:aws:iam::{ACCOUNT}:role/{identifier}", "latestVersion": 1}
        if args.typ.endswith("OpenIdConnectProvider"):
            computed["arn"] = f"arn:aws:iam::{ACCOUNT}:oidc-provider/{args.inputs['url'].removeprefix('https://')}"
        return identifier, (computed | args.inputs if args.typ.startswith("aws:") else {})

    def call(self, args):
        self.result.invokes.append(args.token)
        cloud = self.cloud
        match "" if cloud.silent else args.token.rpartition(":")[2]:
            case "readStackOutputs":
                return {"outputs": cloud.last_outputs, "secretOutputNames": ["kubeconfig"]}
            case "getCallerIdentity":
                return {"accountId": ACCOUNT, "arn": cloud.caller}
            case "getAvailabilityZones":
                return {"names": list(cloud.zones), "zoneIds": list(cloud.zones.values())}
            case "getInstanceTypeOfferings":
                return {"locations": cloud.offerings.get(args.args["filters"][0]["values"][0], list(cloud.zones))}
        return {}


class _Monitor(mocks.MockMonitor):
    """Records the options and secrets that `Mocks.new_resource` is not shown."""

    def RegisterResource(self, request):
        response = super().RegisterResource(request)
        if request.type != "pulumi:pulumi:Stack":
            outputs = plain(decode(response.object)) | {"id": response.id}
            self.mocks.result.resources[response.urn] = Resource(
                response.urn, request, plain(decode(request.object)), outputs
            )
        return response

    def RegisterResourceOutputs(self, request):
        if "::pulumi:pulumi:Stack::" in request.urn:
            self.mocks.result.exports = decode(request.outputs)
        return super().RegisterResourceOutputs(request)


class _Warnings(logging.Logger):
    def __init__(self, result: Result) -> None:
        super().__init__("program", logging.WARNING)
        self.warning = result.warnings.append


def run(config: dict[str, Any], cloud: Cloud | None = None, *, preview: bool = False, main: Path = MAIN) -> Result:
    """`config` has full keys, such as `tfeks:training`."""
    result = Result()

    async def program() -> None:
        providers = _Providers(cloud or Cloud(), result, preview)
        monitor = _Monitor(providers)
        # Not set_mocks, whose stack has already registered its outputs.
        settings.configure(
            mocks.MockSettings(
                monitor=monitor,
                monitor_features=set(monitor.GetDeploymentInfo(None).supportedFeatures),
                engine=mocks.MockEngine(_Warnings(result)),
                project="tfeks",
                stack="dev",
                organization="organization",
                dry_run=preview,
                callbacks=None,
            )
        )
        settings.ROOT.set(None)
        runtime_config.set_all_config({k: v if isinstance(v, str) else json.dumps(v) for k, v in config.items()})
        try:
            await stack.run_in_stack(lambda: runpy.run_path(str(main), run_name="__main__") and None)
        except pulumi.RunError as error:
            result.refusal = str(error)

    contextvars.copy_context().run(asyncio.run, program())
    return result


if __name__ == "__main__":
    done = run(json.loads(sys.argv[1]) if sys.argv[1:] else REGION)
    print(done.refusal or f"{len(done.resources)} resources")
    sys.exit(bool(done.refusal))
