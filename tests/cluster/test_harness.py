"""The test cluster behaves as other tests expect."""

import json
import os
import signal
import subprocess
import time
import urllib.request
import uuid

import pytest
from kubernetes.utils import parse_quantity

from tests.cluster.harness import extensions
from tests.cluster.harness.access import (
    PYTHON_IMAGE,
    TENSORFLOW_IMAGE,
    apply,
    container_pids,
    get,
    kubectl,
    make_volume,
)
from tests.support import wait_for
from tests.tools import ToolError

SLEEP = "import time; time.sleep(600)"


@pytest.fixture
def namespace():
    name = f"harness-{uuid.uuid4().hex[:8]}"
    kubectl("create", "namespace", name)
    kubectl("-n", name, "wait", "serviceaccount/default", "--for=create")
    yield name
    kubectl("delete", "namespace", name, "--wait=false")


def manifest(kind, name, namespace, api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def pod_spec(code, image=PYTHON_IMAGE, **container):
    security = {"runAsUser": 1000, "readOnlyRootFilesystem": True}
    main = {"name": "main", "image": image, "command": ["python", "-uc", code], "securityContext": security}
    return {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [main | container]}


def run_pod(namespace, spec, phase):
    apply(manifest("Pod", "subject", namespace, spec=spec))
    await_phase(namespace, phase)


def await_phase(namespace, phase):
    kubectl("-n", namespace, "wait", "pod/subject", f"--for=jsonpath={{.status.phase}}={phase}", "--timeout=2m")


def test_nothing_is_routed_out_of_the_namespace():
    routes = json.loads(subprocess.check_output(["ip", "-json", "route"]))
    assert [route["dev"] for route in routes] == ["cluster0"]


def test_indexed_job_finds_unready_peers_and_ends_with_its_lead(namespace):
    volume = make_volume(namespace)
    code = f"""
import os, socket, time
if os.environ["JOB_COMPLETION_INDEX"] == "1":
    {SLEEP}
while True:
    try:
        address = socket.gethostbyname("job-1.peers")
        break
    except OSError:
        time.sleep(0.2)
open("/data/peer", "w").write(address)
"""
    pod = pod_spec(
        code,
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
        readinessProbe={"tcpSocket": {"port": 1}},
        resources={"limits": {"cpu": 16, "memory": "32Gi", "nvidia.com/gpu": 1}},
    )
    pod |= {
        "subdomain": "peers",
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    claim = {
        "storageClassName": namespace,
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "100Gi"}},
    }
    service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"job-name": "job"}}
    job = {
        "completionMode": "Indexed",
        "completions": 2,
        "parallelism": 2,
        "successPolicy": {"rules": [{"succeededIndexes": "0"}]},
        "template": {"spec": pod},
    }
    apply(
        manifest("PersistentVolumeClaim", "data", namespace, spec=claim),
        manifest("Service", "peers", namespace, spec=service),
        manifest("Job", "job", namespace, api="batch/v1", spec=job),
    )
    kubectl("-n", namespace, "wait", "job/job", "--for=condition=Complete", "--timeout=2m")
    assert (volume / "peer").read_text().startswith("10.88.")


def test_a_running_pod_can_be_read_entered_reached_and_evicted(namespace):
    code = "import http.server as s; print('serving'); s.test(s.SimpleHTTPRequestHandler, bind='127.0.0.1')"
    run_pod(namespace, pod_spec(code), "Running")
    while "Serving HTTP" not in kubectl("-n", namespace, "logs", "subject"):
        time.sleep(0.2)
    assert kubectl("-n", namespace, "exec", "-i", "subject", "--", "cat", stdin="hello") == "hello"
    assert kubectl("-n", namespace, "exec", "subject", "--", "pip", "--version").startswith("pip ")
    forward = ["kubectl", "-n", namespace, "port-forward", "--address=127.0.0.1", "subject", ":8000"]
    with subprocess.Popen(forward, stdout=subprocess.PIPE, text=True) as tunnel:
        try:
            address = tunnel.stdout.readline().split()[2]
            assert urllib.request.urlopen(f"http://{address}/etc/hostname").read() == b"subject\n"
        finally:
            tunnel.terminate()
    eviction = json.dumps(manifest("Eviction", "subject", namespace, api="policy/v1"))
    kubectl("create", f"--raw=/api/v1/namespaces/{namespace}/pods/subject/eviction", "-f-", stdin=eviction)
    kubectl("-n", namespace, "wait", "pod/subject", "--for=delete", "--timeout=1m")


def test_attach_carries_input_and_output(namespace):
    run_pod(namespace, pod_spec("print(input().upper())", stdin=True, stdinOnce=True), "Running")
    kubectl("-n", namespace, "attach", "-i", "subject", stdin="hello\n")
    await_phase(namespace, "Succeeded")
    assert kubectl("-n", namespace, "logs", "subject") == "HELLO\n"


def test_a_process_in_a_pod_can_be_signalled(namespace):
    run_pod(namespace, pod_spec(SLEEP), "Running")
    [(pid, command)] = container_pids(namespace, "subject", "main")
    assert SLEEP in command
    os.kill(pid, signal.SIGKILL)
    await_phase(namespace, "Failed")


def test_a_memory_limit_kills(namespace):
    run_pod(namespace, pod_spec("b'x' * 2**29", resources={"limits": {"memory": "64Mi"}}), "Failed")
    [status] = get("-n", namespace, "pod/subject")["status"]["containerStatuses"]
    assert status["state"]["terminated"]["reason"] == "OOMKilled"


def test_pod_security_is_enforced(namespace):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    with pytest.raises(ToolError, match="violates PodSecurity"):
        apply(manifest("Pod", "subject", namespace, spec=pod_spec(SLEEP)))


def test_tensorflow_and_tensorboard_start(namespace):
    code = "import subprocess, tensorflow; subprocess.run(['tensorboard', '--version'], check=True)"
    spec = pod_spec(code, TENSORFLOW_IMAGE, volumeMounts=[{"name": "tmp", "mountPath": "/tmp"}])
    run_pod(namespace, spec | {"volumes": [{"name": "tmp", "emptyDir": {}}]}, "Succeeded")
    assert "2.17." in kubectl("-n", namespace, "logs", "subject")


def test_metrics_server_reports_a_pods_memory(namespace):
    extensions.start_metrics_server()
    run_pod(namespace, pod_spec(f"held = b'x' * 2**27; {SLEEP}"), "Running")

    def mebibytes():
        pods = get("-n", namespace, "pods.metrics.k8s.io")["items"]
        return sum(parse_quantity(pod["containers"][0]["usage"]["memory"]) for pod in pods) / 2**20

    wait_for(lambda: 128 < mebibytes() < 256 or time.sleep(2), "the pod's metrics")
