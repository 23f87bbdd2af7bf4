"""A stand-in for the kubernetes provider.

It applies objects to the API server that its kubeconfig names. Helm releases, and objects for the eks
stand-in's made-up cluster, exist in the stack's state alone.
"""

import base64
import time
import uuid
from typing import Any

import grpc
from google.protobuf import any_pb2
from google.protobuf.empty_pb2 import Empty
from google.rpc import status_pb2
from pulumi.runtime import proto

from tests.engine.standins import kube_rules as rules
from tests.engine.standins.kube_cluster import Cluster, active_cluster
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
from tests.engine.standins.values import (
    UNKNOWN,
    at,
    decode,
    differences,
    encode,
    has_unknown,
    plain,
    with_secrets_of,
)

CLUSTER_KEYS = ("kubeconfig", "context", "cluster")


def _is_release(urn: str) -> bool:
    return type_of(urn) == "kubernetes:helm.sh/v3:Release"


def _identifier(state: dict) -> str:
    metadata = state.get("metadata", state)
    return "/".join(metadata[key] for key in ("namespace", "name") if metadata.get(key))


def _as_stored(manifest: dict) -> dict:
    """The API server folds a Secret's `stringData` into its `data`."""
    text = manifest.get("stringData")
    if not isinstance(text, dict) or has_unknown([text, manifest.get("data")]):
        return manifest
    data = {key: base64.b64encode(value.encode()).decode() for key, value in text.items()}
    rest = {key: value for key, value in manifest.items() if key != "stringData"}
    return rest | {"data": manifest.get("data", {}) | data}


def _pruned(live: Any, inputs: Any) -> Any:
    """The parts of the live object that the program sets."""
    if isinstance(live, dict) and isinstance(inputs, dict):
        return {key: _pruned(live[key], inputs[key]) for key in inputs if key in live}
    if isinstance(live, list) and isinstance(inputs, list):
        return list(map(_pruned, live, inputs))
    return live


def _outputs(inputs: dict, live: dict):
    if "stringData" in inputs:
        inputs = {"data": inputs["stringData"]} | inputs
    return encode(with_secrets_of(inputs, live))


class Kubernetes(Provider):
    sdk = "pulumi_kubernetes"

    def _cluster(self, urn: str) -> Cluster | None:
        if _is_release(urn) or has_unknown(self.config):
            return None
        cluster = active_cluster(self.config)
        if cluster is None:
            context = self.config.get("context", "(current)")
            raise Refusal(f"configured Kubernetes cluster is unreachable: no kubeconfig has context {context}")
        return None if cluster["server"].endswith(".invalid") else Cluster(self.config)

    def DiffConfig(self, request, context):
        olds, news = plain(decode(request.olds)), plain(decode(request.news))
        old_identity, identity = olds.get("clusterIdentifier"), news.get("clusterIdentifier")
        replacing = ["clusterIdentifier"] if old_identity and identity else []
        if not identity or identity != old_identity:
            unknown = has_unknown([news.get(key) for key in CLUSTER_KEYS])
            before, after = (None, None) if unknown else (active_cluster(olds), active_cluster(news))
            if unknown or (before and after and before != after):
                replacing += CLUSTER_KEYS
        return diff_response(differences(olds, news), replacing)

    def Check(self, request, context):
        olds, news = decode(request.olds), decode(request.news)
        if _is_release(request.urn):
            return checked({"name": olds.get("name") or auto_name(request)} | news)
        metadata = news.setdefault("metadata", {})
        if metadata != UNKNOWN and "name" not in plain(metadata):
            kept = rules.annotation(olds, "autonamed") and at(olds, "metadata.name")
            metadata["name"] = kept or auto_name(request)
            metadata.setdefault("annotations", {})["pulumi.com/autonamed"] = "true"
        return checked(news)

    def Diff(self, request, context):
        olds, news = (_as_stored(plain(decode(each))) for each in (request.old_inputs, request.news))
        same_name = _identifier(olds) == _identifier(news) if news.get("metadata") != UNKNOWN else False
        return diff_response(
            differences(olds, news),
            rules.replacing(type_of(request.urn).split(":")[-1], olds, self.config),
            delete_first=same_name and not rules.annotation(news, "autonamed"),
        )

    def Create(self, request, context):
        started, inputs, cluster = time.time(), decode(request.properties), self._cluster(request.urn)
        manifest = plain(inputs)
        if request.preview:
            if cluster and not has_unknown(manifest) and not cluster.get(manifest):
                self._rehearse(cluster, manifest)
            return proto.CreateResponse(properties=_outputs(inputs, self._with_uid(manifest, UNKNOWN)))
        if not cluster:
            live = self._with_uid(manifest, str(uuid.uuid4()))
        elif cluster.get(manifest) and self.config.get("upsertExistingObjects") not in (True, "true"):
            raise Refusal(f'{manifest["kind"]} "{_identifier(manifest)}" already exists')
        else:
            live = cluster.apply(manifest)
        try:
            live = self._settled(cluster, inputs, live, request.timeout, context)
        finally:
            record("create", request.urn, _identifier(live), inputs, started)
        return proto.CreateResponse(id=_identifier(live), properties=_outputs(inputs, live))

    def Update(self, request, context):
        started, inputs, cluster = time.time(), decode(request.news), self._cluster(request.urn)
        manifest = plain(inputs)
        if cluster and not has_unknown(manifest):
            live = cluster.apply(manifest, dry_run=request.preview)
        else:
            live = self._with_uid(manifest, at(plain(decode(request.olds)), "metadata.uid"))
        if not request.preview:
            try:
                live = self._settled(cluster, inputs, live, request.timeout, context)
            finally:
                record("update", request.urn, request.id, inputs, started)
        return proto.UpdateResponse(properties=_outputs(inputs, live))

    def Read(self, request, context):
        inputs, cluster = decode(request.inputs), self._cluster(request.urn)
        if not cluster:
            return proto.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)
        _, version, kind = type_of(request.urn).split(":")
        namespace, _, name = request.id.rpartition("/")
        metadata = {"name": name, "namespace": namespace}
        live = cluster.get({"apiVersion": version.removeprefix("core/"), "kind": kind, "metadata": metadata})
        if live is None:
            return proto.ReadResponse()
        # Comparing two live objects tells drift from the server's own respelling, such as 1000m to 1.
        before, now = (_pruned(each, _as_stored(plain(inputs))) for each in (plain(decode(request.properties)), live))
        live_inputs = request.inputs if now == before else _outputs(inputs, now)
        # Refresh ignores waitFor, so it marks a Job that has not completed as unready.
        if inputs and kind == "Job" and not rules.skips_await(plain(inputs)) and not rules.holds(live, "Complete"):
            _report_unready(context, live, _outputs(inputs, live), live_inputs, "the Job has not completed")
        return proto.ReadResponse(id=request.id, properties=_outputs(inputs, live), inputs=live_inputs)

    def Delete(self, request, context):
        started, inputs = time.time(), decode(request.old_inputs)
        if cluster := self._cluster(request.urn):
            cluster.delete(plain(inputs), request.timeout)
        record("delete", request.urn, request.id, inputs, started)
        return Empty()

    @staticmethod
    def _with_uid(manifest: dict, uid: str) -> dict:
        metadata = manifest.get("metadata")
        return manifest | {"metadata": metadata | {"uid": uid}} if isinstance(metadata, dict) else manifest

    @staticmethod
    def _rehearse(cluster: Cluster, manifest: dict) -> None:
        try:
            cluster.apply(manifest, dry_run=True)
        except Refusal as refusal:
            # What the object needs, such as its namespace, may be only planned so far.
            if "not found" not in str(refusal):
                raise

    @staticmethod
    def _settled(cluster: Cluster | None, inputs: dict, live: dict, timeout: float, context) -> dict:
        if not cluster:
            return live
        try:
            cluster.await_ready(plain(inputs), timeout)
        except Refusal as refusal:
            _report_unready(context, live, _outputs(inputs, live), encode(inputs), str(refusal))
        return cluster.get(live) or live


def _report_unready(context, live: dict, outputs, inputs, reason: str) -> None:
    """Fail in the way that makes the engine keep the object in the stack's state."""
    detail = any_pb2.Any()
    detail.Pack(
        proto.ErrorResourceInitFailed(id=_identifier(live), properties=outputs, inputs=inputs, reasons=[reason])
    )
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=reason, details=[detail])
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(grpc.StatusCode.UNKNOWN, reason)


if __name__ == "__main__":
    serve(Kubernetes())
