"""The real API server takes what the EKS path submits, and the stack's volume outlives a destroy."""

import json
import uuid

import pytest

from tests.cluster.harness.access import CONTEXT, PYTHON_IMAGE, apply, get, kubectl, make_volume
from tests.cluster.harness.extensions import start_kueue
from tests.engine.project import Project
from tests.infra.mocks import REGION, run
from tests.tools import ToolError
from tfeks.manifests.addons import AUTOSCALER, PREVIEW_GROUP

NAMESPACE = f"eks-{uuid.uuid4().hex[:8]}"
# Some of the objects are cluster-wide and have fixed names, so only one pytest worker may create them.
pytestmark = pytest.mark.xdist_group("eks-objects")


def listed(objects: list[dict]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


@pytest.fixture(scope="module")
def objects():
    """No node here has the groups' labels, so none of the pods starts."""
    start_kueue()
    result = run(
        REGION
        | {
            "tfeks:cluster": {"namespace": NAMESPACE, "members": ["arn:aws:iam::123456789012:user/ada"]},
            "tfeks:storage": {"datasets": {"images": "s3://bucket/train"}},
            "tfeks:training": {"secretEnv": {"TOKEN": "value"}},
            "tfeks:tensorboard": {"enabled": True, "ingress": {"host": "example.test"}},
            "tfeks:serving": {"run": "digits-1a2b3c4d", "ingress": {"host": "model.example.test"}},
            "tfeks:ci": {"githubRepository": "owner/name"},
        }
    )
    submitted = [each.inputs for each in result.objects()]  # in the order of their dependencies
    try:
        kubectl("create", "--validate=strict", "--filename=-", stdin=listed(submitted))
        yield submitted
    finally:
        kubectl("delete", "--ignore-not-found", "--wait=false", "--filename=-", stdin=listed(submitted))


def admit(namespace: str, template: dict) -> None:
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    pod["metadata"] = template["metadata"] | {"name": "probe", "namespace": namespace}
    kubectl("create", "--dry-run=server", "--filename=-", stdin=json.dumps(pod))


def may(identity: list[str], request: str) -> bool:
    try:
        return kubectl("auth", "can-i", *request.split(), *identity).strip() == "yes"
    except ToolError:  # kubectl also exits 1 for "no"
        return False


def test_every_pod_is_admitted_where_a_careless_one_is_not(objects):
    owners = [each for each in objects if "template" in each.get("spec", {})]
    assert len(owners) == 6
    for namespace in (NAMESPACE, "kube-system"):
        kubectl("-n", namespace, "wait", "serviceaccount/default", "--for=create")
    kubectl("-n", NAMESPACE, "wait", "resourcequota", "--all", "--for=jsonpath={.status.hard}")
    for each in owners:
        if each["kind"] != "Job":
            admit(each["metadata"]["namespace"], each["spec"]["template"])

    # The Job gets its pods once Kueue has found its flavor and its quota.
    (job,) = (each for each in owners if each["kind"] == "Job")
    active = f"--for=jsonpath={{.status.active}}={job['spec']['parallelism']}"
    kubectl("-n", NAMESPACE, "wait", f"job/{job['metadata']['name']}", active, "--timeout=1m")
    with pytest.raises(ToolError, match='PodSecurity "restricted'):
        admit(NAMESPACE, {"metadata": {}, "spec": {"containers": [{"name": "main", "image": PYTHON_IMAGE}]}})


def test_each_claim_binds_to_its_own_volume(objects):
    kubectl("-n", NAMESPACE, "wait", "pvc", "--all", "--for=jsonpath={.status.phase}=Bound", "--timeout=1m")
    claims = get("pvc", "-n", NAMESPACE)["items"]
    drivers = {get("pv", each["spec"]["volumeName"])["spec"]["csi"]["driver"] for each in claims}
    assert drivers == {"efs.csi.aws.com", "s3.csi.aws.com"}


def test_previews_see_jobs_but_no_secret_log_or_pod(objects):
    previewer = ["--as=someone", f"--as-group={PREVIEW_GROUP}", f"--namespace={NAMESPACE}"]
    assert may(previewer, "get jobs")
    closed = ["get secrets", "list secrets", "get configmaps", "create jobs", "patch jobs", "get pods"]
    closed += [f"{verb} pods --subresource={each}" for verb in ("get", "create") for each in ("log", "exec")]
    assert [request for request in closed if may(previewer, request)] == []


def test_the_autoscaler_can_drain_nodes_but_not_read_secrets(objects):
    account = [f"--as=system:serviceaccount:kube-system:{AUTOSCALER}", "--namespace=kube-system"]
    for request in ("update nodes", "create pods --subresource=eviction", f"update leases/{AUTOSCALER}"):
        assert may(account, request), request
    assert not may(account, "get secrets")


def test_up_after_a_destroy_takes_back_the_claim_that_was_kept(tmp_path):
    name = f"kept-{uuid.uuid4().hex[:8]}"
    binding = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    apply({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, **binding})
    make_volume(name)
    small = {"requests": {"cpu": "10m", "memory": "64Mi"}}
    training = {
        "strategy": "independent",
        "image": PYTHON_IMAGE,
        "source": False,
        "command": ["python", "-c", "import time; time.sleep(600)"],
        "worker": {"replicas": 1, "gpus": 0, "resources": small},
    }
    config = {
        "tfeks:cluster": {"existing": {"context": CONTEXT}, "namespace": name},
        "tfeks:training": training,
        # This image has no TensorBoard and this cluster no ingress controller, and `up` waits for neither.
        "tfeks:tensorboard": {"enabled": True, "ingress": {"host": "example.test"}},
    }
    project = Project(tmp_path)
    project.configure(config | {"tfeks:storage": {"storageClass": name}})
    project.up()
    kubectl("-n", name, "wait", "pvc", "--all", "--for=jsonpath={.status.phase}=Bound", "--timeout=1m")
    (claim,) = get("pvc", "-n", name)["items"]

    project.destroy()
    assert get("pods,jobs", "-n", name)["items"] == []
    project.up()
    assert [each["metadata"]["uid"] for each in get("pvc", "-n", name)["items"]] == [claim["metadata"]["uid"]]

    project.configure(config | {"tfeks:storage": {"storageClass": name, "onDestroy": "delete"}})
    project.up()
    project.destroy()
    assert not kubectl("get", "namespace", name, "--ignore-not-found")
