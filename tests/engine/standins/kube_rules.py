"""When the real Kubernetes provider replaces an object, and what it waits for."""

import json

from tests.engine.standins.provider import Refusal
from tests.engine.standins.values import at

REPLACING = {
    "ConfigMap": "data binaryData",
    "Secret": "type data stringData",
    # As in the real provider, completionMode, podFailurePolicy and successPolicy are immutable but absent.
    "Job": "spec.completions spec.parallelism spec.selector spec.template",
    "Deployment": "spec.selector",
    "DaemonSet": "spec.selector",
    "Pod": "spec",
    "Service": "spec.clusterIP",
    "PersistentVolume": "spec.csi spec.hostPath spec.local spec.nfs",
    "PersistentVolumeClaim": "spec.accessModes spec.selector spec.storageClassName spec.volumeName",
    "RoleBinding": "roleRef",
    "ClusterRoleBinding": "roleRef",
    "StorageClass": "parameters provisioner",
    "Release": "name namespace",
}
MUTABLE_WITH = {"ConfigMap": "enableConfigMapMutable", "Secret": "enableSecretMutable"}
# Only for these does skipAwait skip the wait for deletion too.
SKIP_DELETION_WAIT = {"DaemonSet", "Deployment", "Job", "Namespace", "Pod", "StatefulSet"}


def annotation(manifest: dict, name: str) -> str:
    annotations = at(manifest, "metadata.annotations")
    return annotations.get(f"pulumi.com/{name}", "") if isinstance(annotations, dict) else ""


def replacing(kind: str, manifest: dict, config: dict) -> list[str]:
    mutable = config.get(MUTABLE_WITH.get(kind)) in (True, "true") and not manifest.get("immutable")
    return ["metadata.name", "metadata.namespace", *("" if mutable else REPLACING.get(kind, "")).split()]


def skips_await(manifest: dict) -> bool:
    return annotation(manifest, "skipAwait") == "true"


def timeout(manifest: dict, custom: float) -> float:
    return custom or int(annotation(manifest, "timeoutSeconds") or 600)


def wait_for(manifest: dict) -> list[str]:
    """The expressions of `waitFor`, which are those of `kubectl wait --for`."""
    text = annotation(manifest, "waitFor")
    expressions = json.loads(text) if text.startswith("[") else [text] if text else []
    if not all(expression.startswith(("jsonpath=", "condition=")) for expression in expressions):
        raise Refusal(f"pulumi.com/waitFor must start with jsonpath= or condition=, not {text}")
    return expressions


def holds(live: dict, condition: str) -> dict | None:
    conditions = at(live, "status.conditions") or []
    return next((each for each in conditions if (each["type"], each["status"]) == (condition, "True")), None)


def is_ready(live: dict) -> bool:
    """Whether the built-in wait is over. It raises if the object will never be ready."""
    status = live.get("status", {})
    current = status.get("observedGeneration") == live["metadata"].get("generation")
    match live["kind"]:
        case "Job" if failed := holds(live, "Failed"):
            raise Refusal(f"[{failed['reason']}] {failed['message']}")
        case "Job":
            return bool(holds(live, "Complete"))
        case "Deployment":
            counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
            return current and counts == {live["spec"]["replicas"]}
        case "DaemonSet":
            return current and status["numberReady"] == status["desiredNumberScheduled"]
        case "Ingress":
            return bool(at(status, "loadBalancer.ingress"))
        case "Pod":
            return bool(holds(live, "Ready")) or status["phase"] == "Succeeded"
        case "PersistentVolume":
            return status["phase"] in ("Available", "Bound")
        case "PersistentVolumeClaim":
            return status["phase"] == "Bound"
    return True
