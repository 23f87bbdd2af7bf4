"""Kueue and metrics-server, for the tests that ask. Each runs beside the cluster, from then until the cluster ends."""

import fcntl
import shlex
import shutil
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml

from tests.cluster.harness import settings
from tests.cluster.harness.access import apply, home, kubeconfig, kubectl
from tests.cluster.harness.settings import ADDRESS
from tests.engine import kueue_chart
from tests.support import wait_for
from tests.tools import GO, ToolError, cached, go_program
from tfeks.manifests import queue

KUEUE_PORT, METRICS_PORT = 9443, 4443
KUEUE = queue.CONFIGURATION | {
    "leaderElection": {"leaderElect": False},
    "internalCertManagement": {"enable": False},
    "metrics": {"bindAddress": "0"},
    "featureGates": {"VisibilityOnDemand": False},
}


def install() -> None:
    _metrics_server()
    _kueue()
    _kueue_manifests()


def start_kueue() -> None:
    """With the configuration that the stack gives it."""
    _once("kueue", lambda folder: _start_kueue(folder, KUEUE))


def start_metrics_server() -> None:
    _once("metrics-server", _start_metrics_server)


def _metrics_server() -> Path:
    return go_program(GO / "kubernetes", "sigs.k8s.io/metrics-server/cmd/metrics-server")


def _kueue() -> Path:
    return go_program(GO / "kueue", "sigs.k8s.io/kueue/cmd/kueue")


def _kueue_manifests() -> Path:
    def build(directory: Path) -> None:
        components = kueue_chart.module() / "config/components"
        directory.mkdir()
        for path in (*components.glob("crd/bases/*.yaml"), components / "webhook/manifests.yaml"):
            shutil.copyfile(path, directory / path.name)

    return cached("kueue-manifests", _kueue(), build)


def _once(name: str, start: Callable[[Path], None]) -> None:
    """Several pytest workers may ask at the same time."""
    folder = home() / name
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "started").exists():
            start(folder)
            (folder / "started").touch()


def _run(name: str, command: list[object], is_ready: Callable[[], object]) -> None:
    path = home() / f"logs/{name}.log"
    with path.open("w") as log:
        daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def answers() -> object:
        assert daemon.poll() is None, path.read_text()[-3000:]
        with suppress(ToolError, ConnectionError):
            return is_ready()
        return False

    wait_for(answers, name)


def _start_kueue(folder: Path, configuration: dict) -> None:
    certificates = folder / "etc/kueue/metrics/certs"
    bundle = settings.certificate(certificates, f"IP:{ADDRESS}")

    def reached_at(path: str) -> dict:
        return {"url": f"https://{ADDRESS}:{KUEUE_PORT}{path}", "caBundle": bundle}

    texts = [path.read_text() for path in _kueue_manifests().glob("*.yaml")]
    objects = [each for text in texts for each in yaml.load_all(text, yaml.CSafeLoader)]
    definitions, registrations = ([each for each in objects if key in each] for key in ("spec", "webhooks"))
    for definition in definitions:
        # The older versions would need the conversion webhook.
        definition["spec"]["versions"] = [each for each in definition["spec"]["versions"] if each["storage"]]
    for registration in registrations:
        registration["webhooks"] = [
            hook | {"clientConfig": reached_at(hook["clientConfig"]["service"]["path"])}
            for hook in registration["webhooks"]
            if hook["rules"][0]["apiGroups"] in (["batch"], ["kueue.x-k8s.io"])
        ]
    apply(*definitions, server_side=True)
    kubectl("wait", *(f"crd/{each['metadata']['name']}" for each in definitions), "--for=condition=Established")

    webhook = {"host": ADDRESS, "port": KUEUE_PORT, "certDir": str(certificates)}
    file = settings.write(folder / "config.json", configuration | {"webhook": webhook})
    # Kueue insists on a certificate in /etc/kueue, so it gets an /etc of its own.
    script = [
        ["mount", "--bind", str(folder / "etc"), "/etc"],
        ["exec", str(_kueue()), f"--config={file}", f"--kubeconfig={kubeconfig()}"],
    ]
    command = ["unshare", "--mount", "sh", "-c", " && ".join(map(shlex.join, script))]
    # A webhook that is registered and does not answer would refuse the Jobs of other tests.
    _run("kueue", command, lambda: socket.create_connection((ADDRESS, KUEUE_PORT)).close() is None)
    apply(*registrations)


def _start_metrics_server(folder: Path) -> None:
    names = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
    command = [
        _metrics_server(),
        *(f"--{name}={kubeconfig()}" for name in names),
        *(f"--bind-address={ADDRESS}", f"--secure-port={METRICS_PORT}", f"--cert-dir={folder}"),
        *("--kubelet-insecure-tls", "--kubelet-preferred-address-types=InternalIP", "--metric-resolution=15s"),
    ]
    service = {"name": "metrics-server", "namespace": "kube-system"}
    ports = [{"name": "https", "port": METRICS_PORT}]
    # The API server's aggregator takes no URL, but it does take an endpoint outside the pods.
    endpoints = {"addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": [ADDRESS]}]}
    slice_metadata = service | {"labels": {"kubernetes.io/service-name": service["name"]}}
    api = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    api |= {"service": service | {"port": METRICS_PORT}, "insecureSkipTLSVerify": True}
    # An API that is registered and does not answer would hold up every namespace's deletion.
    direct = [f"--server=https://{ADDRESS}:{METRICS_PORT}", "--insecure-skip-tls-verify"]
    _run("metrics-server", command, lambda: kubectl(*direct, "get", "--raw=/healthz"))
    name = "v1beta1.metrics.k8s.io"
    apply(
        {"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": {"ports": ports}},
        {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": slice_metadata, **endpoints},
        {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": name}, "spec": api},
    )
    kubectl("wait", f"apiservice/{name}", "--for=condition=Available", "--timeout=2m")
