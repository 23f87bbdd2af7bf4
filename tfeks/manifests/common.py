"""The names, labels and security settings that the objects share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..agent.layout import ENDED_ANNOTATION, OWNER_ANNOTATION
from ..agent.layout import RUN_LABEL as RUN_LABEL
from ..catalog.instances import GPU as GPU
from ..config.fields import Ingress

Manifest = dict[str, Any]

COMPONENT_LABEL = "app.kubernetes.io/component"
MANAGED_BY = {"app.kubernetes.io/managed-by": "tfeks"}
SERVICE_ACCOUNT = "training"
RBAC = "rbac.authorization.k8s.io"
# Annotations of a Job: who submitted it, that a command is still at work on it, and who stopped it.
OWNER, DRAFT, STOPPED = OWNER_ANNOTATION, "tfeks.io/draft", ENDED_ANNOTATION
USER = 1000  # uid and gid of every pod, and so of every file on the volume

GROUP_LABEL = "tfeks.io/group"  # on the stack's nodes: "gpu" or "system"
GPU_TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}

# Pulumi waits for an object to be ready, unless it has one of these annotations.
SKIP_AWAIT = {"pulumi.com/skipAwait": "true"}
# For objects with pods, where skipAwait would also skip the wait for their deletion.
AWAIT_CREATION = {"pulumi.com/waitFor": "jsonpath={.metadata.uid}"}
# The provider's own wait for a Job knows only some of the reasons for which one fails, and hangs on the others.
AWAIT_END = {"pulumi.com/waitFor": "jsonpath={.status.conditions[?(@.type=='Complete'||@.type=='Failed')].status}=True"}


class Server(NamedTuple):
    """A Deployment, with the objects that are made before it and after it."""

    supporting: list[Manifest]
    deployment: Manifest
    following: list[Manifest]

    @property
    def objects(self) -> list[Manifest]:
        return [*self.supporting, self.deployment, *self.following]


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None,
    labels: Mapping[str, str] | None = None,
    /,
    **body: Any,
) -> Manifest:
    placed = {"namespace": namespace} if namespace else {}
    metadata = {"name": name, **placed, "labels": {**MANAGED_BY, **(labels or {})}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def annotated(item: Manifest, annotations: Mapping[str, str]) -> Manifest:
    merged = {**item["metadata"].get("annotations", {}), **annotations}
    return item | {"metadata": item["metadata"] | {"annotations": merged}}


def selector(name: str) -> dict[str, str]:
    """The labels of a Deployment's pods."""
    return {**MANAGED_BY, COMPONENT_LABEL: name}


def ingress(name: str, namespace: str, port: int, keys: Ingress) -> Manifest:
    """For the Service of that name."""
    backend = {"service": {"name": name, "port": {"number": port}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    spec: Manifest = {"rules": [{"host": keys.host, "http": {"paths": paths}}]}
    if keys.class_name:
        spec["ingressClassName"] = keys.class_name
    if keys.tls_secret:
        spec["tls"] = [{"hosts": [keys.host], "secretName": keys.tls_secret}]
    result = manifest("networking.k8s.io/v1", "Ingress", name, namespace, spec=spec)
    return annotated(result, keys.annotations | SKIP_AWAIT)  # without a controller it never gets an address


def restricted_pod(image_pull_secrets: Sequence[str]) -> Manifest:
    """The part of a pod's spec that meets the `restricted` level and leaves out the API token."""
    secrets = [{"name": name} for name in image_pull_secrets]
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",  # otherwise every pod start walks the whole volume
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **({"imagePullSecrets": secrets} if secrets else {}),
    }


def restricted_container() -> Manifest:
    return {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def mount(name: str, path: str, *, read_only: bool = False) -> Manifest:
    return {"name": name, "mountPath": path, **({"readOnly": True} if read_only else {})}


def rule(group: str, resources: str, verbs: str) -> Manifest:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def grant(name: str, namespace: str | None, rules: list[Manifest], *subjects: Manifest) -> list[Manifest]:
    kind = "Role" if namespace else "ClusterRole"
    role = {"apiGroup": RBAC, "kind": kind, "name": name}
    return [
        manifest(f"{RBAC}/v1", kind, name, namespace, rules=rules),
        manifest(f"{RBAC}/v1", f"{kind}Binding", name, namespace, roleRef=role, subjects=list(subjects)),
    ]


def literal(text: str) -> str:
    """Escapes text for a container's command or env, where the kubelet expands $(NAME) and $$."""
    return text.replace("$", "$$")
