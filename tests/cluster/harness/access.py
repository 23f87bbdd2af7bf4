"""What a test that runs beside the cluster can do with it."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.harness.images import PYTHON_IMAGE, TENSORFLOW_IMAGE
from tests.cluster.harness.settings import CONTEXT, GPUS, NODE
from tests.tools import ToolError

__all__ = [
    "CONTEXT",
    "GPUS",
    "NODE",
    "PYTHON_IMAGE",
    "TENSORFLOW_IMAGE",
    "apply",
    "container_pids",
    "get",
    "home",
    "kubeconfig",
    "kubectl",
    "make_volume",
]


def home() -> Path:
    if "TFEKS_TEST_CLUSTER" not in os.environ:
        raise ToolError("This needs the test cluster: python -m tests.cluster.harness run -- COMMAND")
    return Path(os.environ["TFEKS_TEST_CLUSTER"])


def kubeconfig() -> Path:
    return home() / "kubeconfig"


def kubectl(*arguments: str, stdin: str = "") -> str:
    """Run kubectl against the test cluster, never against one that the machine's owner uses."""
    options = [f"--kubeconfig={kubeconfig()}", f"--cache-dir={home()}/kubectl"]
    done = subprocess.run(["kubectl", *options, *arguments], input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise ToolError(f"kubectl {' '.join(arguments)}: {done.stderr}")
    return done.stdout


def apply(*objects: dict, server_side: bool = False) -> None:
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("apply", f"--server-side={server_side}", "--filename=-", stdin=listed)


def get(*arguments: str) -> dict:
    return json.loads(kubectl("get", *arguments, "--output=json"))


def make_volume(name: str, access_mode: str = "ReadWriteMany", size: str = "1Ti") -> Path:
    """Offer one volume to claims of storage class `name`, and return the directory behind it."""
    directory = home() / "volumes" / name
    directory.mkdir()
    directory.chmod(0o777)
    spec = {
        "storageClassName": name,
        "accessModes": [access_mode],
        "capacity": {"storage": size},
        "hostPath": {"path": str(directory), "type": "Directory"},
    }
    apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    return directory


def container_pids(namespace: str, pod: str, container: str) -> list[tuple[int, str]]:
    """The container's processes as (pid, command line), oldest first; the caller can signal them."""
    status = get("pod", pod, "--namespace", namespace)["status"]
    statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    identifier = next((each.get("containerID") for each in statuses if each["name"] == container), None)
    if not identifier:
        return []
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if identifier.removeprefix("containerd://") in Path(f"/proc/{process.pid}/cgroup").read_text():
                found.append((process.create_time(), process.pid, " ".join(process.cmdline())))
    return [(pid, command) for _, pid, command in sorted(found)]
