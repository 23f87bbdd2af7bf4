"""Kueue and metrics-server, for the tests that ask. Each runs beside the cluster, from then until the cluster ends."""

import fcntl
import shlex
import shutil
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.cluster.harness import settings
from tests.cluster.harness.access import apply, home, kubeconfig, kubectl
from tests.cluster.harness.settings import ADDRESS
from tests.engine import kueue_chart
from tests.manifests.helpers import config
from tests.support import wait_for
from tests.tools import GO, ToolError, cached, go_program
from tfeks.manifests import queue

KUEUE_PORT, METRICS_PORT = 9443, 4443
_BESIDE_THE_CLUSTER = {
    "health": {"healthProbeBindAddress": "0"},
    "leaderElection": {"leaderElect": False},
    "internalCertManagement": {"enable": False},
    "metrics": {"bindAddress": "0"},
    "featureGates": {"VisibilityOnDemand": False},
}


class Place(NamedTuple):
    """Where Kueue runs, and how its cluster is reached."""

    kubeconfig: Path
    address: str
    port: int
    kubectl: Callable[..., str]
    apply: Callable[..., None]


def install() -> None:
    _metrics_server()
    _kueue()
    _kueue_manifests()
    kwok()


def start_kueue() -> None:
    """With the configuration that the stack gives it."""
    place = Place(kubeconfig(), ADDRESS, KUEUE_PORT, kubectl, apply)
    _once("kueue", lambda folder: run_kueue(folder, queue.configuration(config()), place, _run))


def start_metrics_server() -> None:
    _once("metrics-server", _start_metrics_server)


def _metrics_server() -> Path:
    return go_program(GO / "kubernetes", "sigs.k8s.io/metrics-server/cmd/metrics-server")


def kwok() -> Path:
    return go_program(GO / "kwok", "sigs.k8s.io/kwok/cmd/kwok")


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


def run_kueue(folder: Path, configuration: dict, place: Place, start: Callable[..., None]) -> None:
    certificates = folder / "etc/kueue/metrics/certs"
    bundle = settings.certificate(certificates, f"IP:{place.address}")

    def reached_at(path: str) -> dict:
        return {"url": f"https://{place.address}:{place.port}{path}", "caBundle": bundle}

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
    place.apply(*definitions, server_side=True)
    place.kubectl("wait", *(f"crd/{each['metadata']['name']}" for each in definitions), "--for=condition=Established")

    webhook = {"host": place.address, "port": place.port, "certDir": str(certificates)}
    file = settings.write(folder / "config.json", configuration | _BESIDE_THE_CLUSTER | {"webhook": webhook})
    # Kueue insists on a certificate in /etc/kueue, so it gets an /etc of its own.
    script = [
        ["mount", "--bind", str(folder / "etc"), "/etc"],
        ["exec", str(_kueue()), f"--config={file}", f"--kubeconfig={place.kubeconfig}"],
    ]
    command = ["unshare", "--mount", "sh", "-c", " && ".join(map(shlex.join, script))]
    # A webhook that is registered and does not answer would refuse the Jobs of other tests.
    start("kueue", command, lambda: _is_listening(place.address, place.port))
    place.apply(*registrations)


def _is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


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
