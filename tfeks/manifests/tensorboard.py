"""TensorBoard on the CPU nodes: a Job for one command, or the stack's Deployment."""

import re
from collections.abc import Collection, Sequence

from ..agent import layout
from ..catalog import images, versions
from ..config import Config, PlatformInfo
from . import volumes
from .common import (
    AWAIT_CREATION,
    SKIP_AWAIT,
    Manifest,
    Server,
    annotated,
    ingress,
    manifest,
    mount,
    restricted_container,
    selector,
)

NAME = "tensorboard"
PORT = 6006
_SLOW_LOADER = "--load_fast=false"  # the fast one follows only a folder that already exists
_IS_LISTENING = f"import socket; socket.create_connection(('127.0.0.1', {PORT}))"


def folders(ids: Sequence[str] | None, live: Collection[str]) -> str:
    """Relative to the volume. None stands for all runs. Until a run ends, its script's files are in its work folder."""
    named = [f"{run}:runs/{run}" for run in ids if re.fullmatch(r"[\w.-]+", run)] if ids else ["runs"]
    return ",".join([*named, *(f"{run}/live:.tfeks/{run}/work" for run in live)])


def on_loopback(folders: str) -> list[str]:
    return [f"--logdir_spec={folders}", "--host=127.0.0.1", _SLOW_LOADER]


def job(platform: PlatformInfo, name: str, folders: str, seconds: int) -> Manifest:
    """It has no login, so it listens only within its pod, which is where a forwarded port arrives."""
    # Each reload walks the folders, and EFS bills each request.
    pod = _pod(platform, f"{NAME}-on-demand", [*on_loopback(folders), "--reload_interval=15"])
    pod["spec"]["restartPolicy"] = "Never"
    (container,) = pod["spec"]["containers"]
    del container["readinessProbe"]
    probe = {"exec": {"command": ["python3", "-c", _IS_LISTENING]}, "periodSeconds": 1, "failureThreshold": 300}
    container |= {"workingDir": layout.DATA, "startupProbe": probe | {"timeoutSeconds": 5}}
    spec = {"backoffLimit": 0, "activeDeadlineSeconds": seconds, "ttlSecondsAfterFinished": 0, "template": pod}
    return manifest("batch/v1", "Job", name, platform.namespace, selector(f"{NAME}-on-demand"), spec=spec)


def tensorboard_objects(config: Config) -> Server | None:
    if not config.tensorboard.enabled:
        return None
    namespace, published = config.cluster.namespace, config.tensorboard.ingress
    name = NAME + config.run.platform.suffix
    options = [f"--logdir={layout.DATA}/runs", "--bind_all", _SLOW_LOADER]
    # It walks every run at each reload, for as long as the stack exists.
    pod = _pod(config.run.platform, name, options + ["--reload_interval=120"] * (not config.cluster.existing))
    deployment = {"replicas": 1, "selector": {"matchLabels": selector(name)}, "template": pod}
    service = {"selector": selector(name), "ports": [{"name": "http", "port": PORT, "targetPort": PORT}]}
    # A forwarded port enters through the kubelet, so without an Ingress no rule needs to admit anything.
    admitted = {"ingress": [{"ports": [{"port": PORT, "protocol": "TCP"}]}]} if published else {}
    policy = {"podSelector": {"matchLabels": selector(name)}, "policyTypes": ["Ingress"], **admitted}
    return Server(
        [manifest("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=policy)],
        annotated(manifest("apps/v1", "Deployment", name, namespace, spec=deployment), AWAIT_CREATION),
        [
            annotated(manifest("v1", "Service", name, namespace, spec=service), SKIP_AWAIT),
            *([ingress(name, namespace, PORT, published)] if published else []),
        ],
    )


def _pod(platform: PlatformInfo, name: str, options: list[str]) -> Manifest:
    volume_labels, placement = volumes.beside_volume(platform)
    container = {
        "name": NAME,
        "image": platform.tensorboard_image or _image(platform.helpers.image),
        "command": [NAME, *options, f"--port={PORT}"],
        "env": [
            {"name": "HOME", "value": layout.SCRATCH},
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
        ],
        "ports": [{"containerPort": PORT}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 3},
        "resources": {
            "requests": {"cpu": "100m", "memory": "768Mi"},
            "limits": {"cpu": "1", "memory": "2Gi"},
        },
        "securityContext": restricted_container(),
        "volumeMounts": [mount("data", layout.DATA, read_only=True), mount("scratch", layout.SCRATCH)],
    }
    spec = {
        **placement,
        "terminationGracePeriodSeconds": 2,
        "containers": [container],
        "volumes": [volumes.data_volume(platform), {"name": "scratch", "emptyDir": {}}],
    }
    return {"metadata": {"labels": selector(name) | volume_labels}, "spec": spec}


def _image(of_training: str | None) -> str:
    """A plain Python image has no TensorBoard."""
    known = images.contents(of_training) if of_training else None
    return of_training if of_training and not (known and known.plain) else versions.TENSORBOARD_IMAGE
