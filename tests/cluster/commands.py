"""The `tfeks` command on a deployment."""

import json
import subprocess
import urllib.request
from contextlib import contextmanager

from tests.cluster.harness import access
from tests.support import TFEKS, wait_for
from tfeks.manifests.common import COMPONENT_LABEL

SMALL = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": 1, "memory": "256Mi"}}
ROOMY = {"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"cpu": 2, "memory": "2Gi"}}


def get(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read()


@contextmanager
def started(deployment, *arguments):
    where = {"cwd": deployment.project.directory, "env": deployment.project.env}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TFEKS, *arguments], **where, **pipes, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.terminate()


def tfeks(deployment, *arguments, status=0):
    done = deployment.tfeks(*arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def submit(deployment, script=None, sections=None, **training):
    """Deploys one-pod runs, or none, without Pulumi. Returns their ids."""
    small = {"strategy": "independent", "worker": {"replicas": 1, "resources": SMALL}}
    deployment.configure(script, sections, **(small | training))
    objects = json.loads(tfeks(deployment, "render", "--json").stdout)["items"]
    access.apply(*objects)
    return [each["metadata"]["name"] for each in objects if each["kind"] == "Job"]


def runs(deployment, *arguments):
    return json.loads(tfeks(deployment, "status", "--json", *arguments).stdout)["runs"]


def await_no_transfer_pod(deployment):
    """Waits for less than the minute after which the pod would leave by itself."""
    selector = f"--selector={COMPONENT_LABEL}=transfer"
    wait_for(lambda: not deployment.get("jobs,pods", selector)["items"], "the transfer pod to go", timeout=45)
