"""Lets the stack for EKS run on the test cluster, which has no EFS, no node groups and no autoscaler image."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.harness.access import PYTHON_IMAGE, apply, home, kubectl
from tests.cluster.harness.extensions import start_kueue
from tests.support import wait_for

_API, _LABEL = "admissionregistration.k8s.io/v1beta1", "tfeks.test/like-eks"


@contextmanager
def like_eks() -> Iterator[Path]:
    """Yields the folder that stands in for the file system. It concerns only the default namespace's stack."""
    start_kueue()
    folder = home() / "volumes/efs"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    container = "/spec/containers/0"
    _edit(
        "placement",
        "pods",
        "request.namespace in ['training', 'kube-system'] && has(object.spec.nodeSelector)",
        {"/spec/nodeSelector": "{}"},
    )
    _edit(
        "autoscaler",
        "pods",
        "request.namespace == 'kube-system' && object.spec.containers[0].name == 'cluster-autoscaler'",
        {
            f"{container}/image": repr(PYTHON_IMAGE),
            f"{container}/command": "['sleep', 'infinity']",
            f"{container}/livenessProbe": "null",
            "/spec/terminationGracePeriodSeconds": "0",
        },
    )
    _edit(
        "efs",
        "persistentvolumes",
        "object.metadata.name.startsWith('tfeks-training-')",
        {"/spec/csi": "null", "/spec/mountOptions": "[]", "/spec/hostPath": json.dumps({"path": str(folder)})},
    )
    try:
        wait_for(_is_in_force, "the admission policies")
        yield folder
    finally:
        kubectl("delete", "mutatingadmissionpolicybindings,mutatingadmissionpolicies", f"--selector={_LABEL}")


def _edit(name: str, resource: str, condition: str, values: dict[str, str]) -> None:
    """Sets the values, by their paths, in each new object that meets the condition. Both are in CEL."""
    patches = ", ".join(f"JSONPatch{{op: 'add', path: '{path}', value: {value}}}" for path, value in values.items())
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": name, "expression": condition}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": f"[{patches}]"}}],
        "reinvocationPolicy": "Never",
    }
    named = {"apiVersion": _API, "metadata": {"name": name, "labels": {_LABEL: ""}}}
    apply(
        named | {"kind": "MutatingAdmissionPolicy", "spec": policy},
        named | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": name}},
    )


def _is_in_force() -> bool:
    spec = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": 1}, "csi": {"driver": "a", "volumeHandle": "a"}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "tfeks-training-a"}, "spec": spec}
    return "hostPath" in kubectl("create", "--dry-run=server", "-ojson", "--filename=-", stdin=json.dumps(volume))
