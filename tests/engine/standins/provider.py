"""What the stand-ins share: the plugin protocol and the journal."""

import json
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime import proto

from tests.engine.standins.values import KeyPath, decode, differences, encode, masked, plain


class Refusal(Exception):
    """An error that the real provider would report too."""


class Provider(proto.ResourceProviderServicer):
    # The engine warns unless the plugin claims the version of this package.
    sdk: str
    config: dict

    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version=version(self.sdk))

    def CheckConfig(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        return diff_response(differences(plain(decode(request.olds)), plain(decode(request.news))), [])

    def Configure(self, request, context):
        self.config = plain(decode(request.args))
        return proto.ConfigureResponse(acceptSecrets=True, acceptResources=True, supportsPreview=True)

    def Cancel(self, request, context):
        return Empty()


def type_of(urn: str) -> str:
    return urn.split("::")[2].split("$")[-1]


def name_of(urn: str) -> str:
    return urn.split("::", 3)[3]


def auto_name(request: proto.CheckRequest) -> str:
    return f"{name_of(request.urn)}-{(request.randomSeed or os.urandom(4)).hex()[:7]}"


def checked(inputs: dict) -> proto.CheckResponse:
    return proto.CheckResponse(inputs=encode(inputs))


def diff_response(
    changes: Iterable[tuple[KeyPath, str]], replacing: Iterable[str], *, delete_first: bool = False
) -> proto.DiffResponse:
    """Report `changes`; one at, below or above a dotted path in `replacing` forces a replacement."""
    triggers = [tuple(dotted.split(".")) for dotted in replacing]
    response = proto.DiffResponse(changes="DIFF_NONE", hasDetailedDiff=True)
    for path, kind in changes:
        replaces = any(path[: len(trigger)] == trigger[: len(path)] for trigger in triggers)
        key = str(path[0]) + "".join(_accessor(step) for step in path[1:])
        response.detailedDiff[key].kind = proto.PropertyDiff.Kind.Value(kind + "_REPLACE" * replaces)
        response.changes = proto.DiffResponse.DIFF_SOME
        if path[0] not in response.diffs:
            response.diffs.append(path[0])
        if replaces and path[0] not in response.replaces:
            response.replaces.append(path[0])
    response.deleteBeforeReplace = delete_first and bool(response.replaces)
    return response


def _accessor(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{json.dumps(step)}]"


def record(operation: str, urn: str, identifier: str, inputs: dict, started: float) -> None:
    """Add a change that really happened to the journal."""
    entry = {
        "op": operation,
        "type": type_of(urn),
        "name": name_of(urn),
        "id": identifier,
        "urn": urn,
        "started": started,
        "finished": time.time(),
        "inputs": masked(inputs),
    }
    # One unbuffered append keeps the lines of concurrent providers whole.
    with open(os.environ["STANDIN_JOURNAL"], "ab", buffering=0) as journal:
        journal.write(json.dumps(entry).encode() + b"\n")


def serve(provider: Provider) -> None:
    server = grpc.server(ThreadPoolExecutor(64), options=[("grpc.max_receive_message_length", -1)])
    proto.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    # A test that kills the engine must not leave its plugins behind.
    engine = os.getppid()
    while os.getppid() == engine:
        time.sleep(0.5)
    os._exit(1)
