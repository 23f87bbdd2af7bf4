"""Runs the real `__main__.py` under Pulumi's mocks.

python -m tests.infra.mocks '{"aws:region": "us-west-2"}'    one run in a new process, for benchmarks
"""

import asyncio
import contextvars
import json
import logging
import runpy
import sys
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pulumi.runtime import mocks, settings, stack
from pulumi.runtime.rpc_manager import RPCManager

from tests.engine.standins.aws_account import Account, Failure
from tests.engine.standins.aws_tables import ACCOUNT
from tests.engine.standins.values import decode, plain
from tests.infra.children import Expansion

MAIN = Path(__file__).parents[2] / "__main__.py"
REGION = {"aws:region": "us-west-2"}
ZONES = Account().zones
KUBECONFIG = {"users": [{"name": "aws", "user": {"exec": {"command": "aws", "args": ["eks", "get-token"]}}}]}


@dataclass
class Cloud(Account):
    """The account, and what Pulumi has stored about the stack."""

    last_outputs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, dict] = field(default_factory=dict)  # by URN, each with its type and outputs
    silent: bool = False  # answers nothing, as the simplest mocks do
    unreadable: dict[str, int] = field(default_factory=dict)  # by invoke, how many calls fail before one answers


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
    invokes: list[tuple[str, dict]] = field(default_factory=list)  # token and arguments
    region: str = ""
    exports: dict[str, Any] = field(default_factory=dict)  # with secrets marked
    warnings: list[str] = field(default_factory=list)
    refusal: str | None = None

    @property
    def outputs(self) -> dict[str, Any]:
        return plain(self.exports)

    @cached_property
    def state(self) -> dict[str, dict]:
        """By URN, each with its type, id, inputs and outputs. Includes the children of the eks components."""
        expansion = Expansion(self.region)
        for each in (*self.all("eks:Cluster"), *self.all("eks:ManagedNodeGroup")):
            expansion.construct(each.request)
        return expansion.children | {
            urn: {"type": each.request.type, "id": each.outputs["id"], "inputs": each.inputs, "outputs": each.outputs}
            for urn, each in self.resources.items()
            if each.kind.startswith("aws:")
        }

    def deployed(self, **changes: Any) -> Cloud:
        """What the next update finds."""
        found = {"resources": list(self.state.values()), "state": self.state, "last_outputs": self.outputs}
        return Cloud(**found | changes)

    def failed_after(self, *kinds: str) -> Cloud:
        """After an update that failed once it had created `kinds`. It has stored no outputs."""
        state = {urn: each for urn, each in self.state.items() if each["type"].rpartition(":")[2] in kinds}
        return Cloud(state=state, resources=list(state.values()))

    def destroyed(self, **changes: Any) -> Cloud:
        """What an update finds after `pulumi destroy`."""
        kept = [self.state[urn] for urn, each in self.resources.items() if each.request.retainOnDelete]
        return Cloud(resources=kept, deleted=[each for each in self.state.values() if each not in kept], **changes)

    def all(self, kind: str) -> list[Resource]:
        return [each for each in self.resources.values() if each.kind == kind]

    def one(self, kind: str, name: str = "") -> Resource:
        (found,) = (each for each in self.all(kind) if name in each.request.name)
        return found

    def objects(self) -> list[Resource]:
        return [
            each
            for each in self.resources.values()
            if each.kind.startswith("kubernetes:") and each.kind != "kubernetes:Release"
        ]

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
        computed["region"] = self.result.region
        if args.typ.endswith("FileSystem"):
            computed["arn"] = f"arn:aws:elasticfilesystem:{self.result.region}:{ACCOUNT}:file-system/{identifier}"
        if args.typ.endswith("OpenIdConnectProvider"):
            computed["arn"] = f"arn:aws:iam::{ACCOUNT}:oidc-provider/{args.inputs['url'].removeprefix('https://')}"
        return identifier, (computed | args.inputs if args.typ.startswith("aws:") else {})

    def call(self, args):
        self.result.invokes.append((args.token, args.args))
        if self.cloud.silent:
            return {}
        if sum(token == args.token for token, _ in self.result.invokes) <= self.cloud.unreadable.get(args.token, 0):
            raise OSError("failed to load checkpoint: EOF")
        if args.token == "pulumi:pulumi:readStackOutputs":
            return {"outputs": self.cloud.last_outputs}
        if args.token == "pulumi:pulumi:readStackResourceOutputs":
            return {"outputs": self.cloud.state}
        try:
            return self.cloud.answer(args.token, args.args)
        except Failure as failure:
            return {}, [("", str(failure))]


class _Monitor(mocks.MockMonitor):
    """Records the options and secrets that `Mocks.new_resource` is not shown."""

    def RegisterResource(self, request):
        # This thread has its own event loop. The program's loop must not await what a resource reference starts on it.
        settings.SETTINGS.rpc_manager, settings.SETTINGS.outputs = RPCManager(), set()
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
    result = Result(region=config.get("aws:region", ""))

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


@cache
def first() -> Result:
    """A new stack with the defaults."""
    return run(REGION)


def left(name: str, **tags: str | None) -> dict:
    """A file system as the first stack tagged it."""
    merged = first().one("aws:FileSystem")["tags"] | {f"tfeks:{key}": value for key, value in tags.items()}
    return {"type": "aws:FileSystem", "id": name, "inputs": {"tags": {k: v for k, v in merged.items() if v}}}


def stored(name: str) -> tuple[dict[str, Any], Cloud]:
    """The configuration and the state of a stack that an earlier release made: see tests/engine/record_states.py."""
    found = json.loads((MAIN.parent / f"tests/fixtures/states/{name}.json").read_text())
    return found["config"], Cloud(last_outputs=found["outputs"], state=found["resources"])


if __name__ == "__main__":
    done = run(json.loads(sys.argv[1]) if sys.argv[1:] else REGION)
    print(done.refusal or f"{len(done.resources)} resources")
    sys.exit(bool(done.refusal))
