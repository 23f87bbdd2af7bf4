"""A stand-in for the aws provider. Its account holds what the journal says was created and not deleted.

STANDIN_ACCOUNT has further fields of `Account` as JSON, STANDIN_ZONES the letters of the zones in the order that
AWS lists them, and STANDIN_FAILING a type, such as `eks:Addon`, that cannot be created.
"""

import json
import os
import secrets
import time
from collections import defaultdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime import proto

from tests.engine.standins.aws_account import Account, Failure, zones
from tests.engine.standins.aws_tables import ACCOUNT, KINDS, Kind
from tests.engine.standins.provider import (
    Provider,
    Refusal,
    auto_name,
    checked,
    diff_response,
    record,
    serve,
    type_of,
)
from tests.engine.standins.values import UNKNOWN, decode, differences, encode, plain, with_secrets_of

# The input that lists which other inputs the provider chose.
DEFAULTS = "__defaults"


def _key(token: str) -> str:
    _, module, member = token.split(":")
    return f"{module.split('/')[0]}:{member}"


def kind_of(urn: str) -> Kind:
    return KINDS.get(_key(type_of(urn)), Kind())


def _fill(template: Any, fill) -> Any:
    if isinstance(template, dict):
        return {key: _fill(item, fill) for key, item in template.items()}
    return [_fill(item, fill) for item in template] if isinstance(template, list) else fill(template)


def _outputs(kind: Kind, inputs: dict, computed: dict) -> dict:
    """The inputs, and from `computed` only what the kind says that AWS computes."""
    outputs = {key: value for key, value in plain(inputs).items() if key != DEFAULTS}
    for key, template in {"arn": kind.arn, **kind.computed}.items():
        given = outputs.get(key)
        if isinstance(given, dict):
            outputs[key] = given | {inner: computed[key][inner] for inner in template}
        elif template:
            outputs.setdefault(key, computed[key])
    return with_secrets_of(inputs, outputs)


def invent(kind: Kind, inputs: dict, region: str, identifier: str = "") -> tuple[str, dict]:
    """The id and the outputs of a new resource."""
    words = defaultdict(lambda: identifier, plain(inputs))
    now = datetime.now(timezone.utc).isoformat()
    words.update(account=ACCOUNT, region=region, token=secrets.token_hex(9)[:17], now=now)
    words["id"] = identifier or kind.id.format_map(words)
    templates = {"arn": kind.arn, **kind.computed}
    computed = _fill(templates, lambda leaf: leaf.format_map(words) if isinstance(leaf, str) else leaf)
    return words["id"], _outputs(kind, inputs, computed) | {"region": region}


def _account(region: str) -> Account:
    journal = Path(os.environ["STANDIN_JOURNAL"])
    entries = map(json.loads, journal.read_text().splitlines() if journal.exists() else [])
    latest = {(each["type"], each["id"]): each for each in entries}.values()
    return Account(
        region,
        zones(region, os.environ.get("STANDIN_ZONES", "abc")),
        resources=[each for each in latest if each["op"] != "delete"],
        deleted=[each for each in latest if each["op"] == "delete"],
        **json.loads(os.environ.get("STANDIN_ACCOUNT", "{}")),
    )


class Aws(Provider):
    sdk = "pulumi_aws"

    def _region(self) -> str:
        if "region" not in self.config:
            raise Refusal("Missing region information: set aws:region")
        return self.config["region"]

    def Check(self, request, context):
        olds, news, key = decode(request.olds), decode(request.news), kind_of(request.urn).named_by
        if key and key not in news:
            was_chosen = key in olds.get(DEFAULTS, [])
            name = olds[key] if was_chosen else auto_name(request)
            if prefix := plain(news.get(f"{key}Prefix")):
                name = name if was_chosen else f"{prefix}{name[-7:]}"
            news |= {key: name, DEFAULTS: [key]}
        return checked(news)

    def Diff(self, request, context):
        kind, olds, news = kind_of(request.urn), plain(decode(request.old_inputs)), plain(decode(request.news))
        # Two resources cannot share a name, so one that the program names must go first.
        named = kind.named_by in news and kind.named_by not in news.get(DEFAULTS, [])
        changes = differences(olds | {DEFAULTS: None}, news | {DEFAULTS: None})
        return diff_response(changes, kind.replacing.split(), delete_first=named)

    def Create(self, request, context):
        started, kind, inputs = time.time(), kind_of(request.urn), decode(request.properties)
        if request.preview:
            computed = _fill({"arn": kind.arn, **kind.computed}, lambda _: UNKNOWN)
            return proto.CreateResponse(properties=encode(_outputs(kind, inputs, computed)))
        if _key(type_of(request.urn)) == os.environ.get("STANDIN_FAILING"):
            raise Refusal("STANDIN_FAILING names this type.")
        identifier, outputs = invent(kind, inputs, self._region())
        record("create", request.urn, identifier, inputs, started)
        return proto.CreateResponse(id=identifier, properties=encode(outputs))

    def Read(self, request, context):
        state = decode(request.properties)
        # Only `get()` reads a resource that has no inputs and that the stand-in has not seen.
        if not request.inputs.fields and "arn" not in state:
            kind = kind_of(request.urn)
            named = {kind.named_by: request.id} if kind.named_by else {}
            _, state = invent(kind, named | state, self._region(), request.id)
        return proto.ReadResponse(id=request.id, properties=encode(state), inputs=request.inputs)

    def Update(self, request, context):
        started, inputs = time.time(), decode(request.news)
        outputs = _outputs(kind_of(request.urn), inputs, plain(decode(request.olds))) | {"region": self._region()}
        if "latestVersion" in outputs:
            outputs["latestVersion"] = UNKNOWN if request.preview else outputs["latestVersion"] + 1
        if not request.preview:
            record("update", request.urn, request.id, inputs, started)
        return proto.UpdateResponse(properties=encode(outputs))

    def Delete(self, request, context):
        record("delete", request.urn, request.id, decode(request.old_inputs), time.time())
        return Empty()

    def Invoke(self, request, context):
        try:
            result = _account(self._region()).answer(request.tok, plain(decode(request.args)))
        except Failure as failure:
            context.abort(grpc.StatusCode.UNKNOWN, f"invoking {request.tok}: 1 error occurred:\n\t* {failure}\n\n")
        return proto.InvokeResponse(**{"return": encode(result)})


if __name__ == "__main__":
    serve(Aws())
