"""A run's model behind a Service, with as many replicas as its load needs."""

import shlex

from ..agent import layout
from ..agent.variables import expand_command
from ..config import Config, ServingSpec
from . import volumes
from .common import (
    SKIP_AWAIT,
    Manifest,
    Server,
    annotated,
    ingress,
    literal,
    manifest,
    mount,
    restricted_container,
    selector,
)

NAME = "serving"
RUN_LABEL = "tfeks.io/serves"
PORT, _GRPC_PORT = 8501, 8500
# No name or path has the run's id in it, so that clients need not change with the run.
_MODEL = "model"
PATH = f"/v1/models/{_MODEL}"
_BASE = f"/models/{_MODEL}"
_FOLDER = f"{_BASE}/1"  # TensorFlow Serving wants numbered versions
_SAVED_MODEL = "saved_model.pb*"
# Not the image's wrapper script, which would stay PID 1.
_TENSORFLOW_SERVING = (
    "sh",
    "-c",
    # A model/ that is not itself a SavedModel has the script's own numbered versions, of which the highest is served.
    f'base={_FOLDER}; ls $base/{_SAVED_MODEL} >/dev/null 2>&1 && base={_BASE}; exec "$0" "$@" --model_base_path=$base',
    "tensorflow_model_server",
    f"--port={_GRPC_PORT}",
    f"--rest_api_port={PORT}",
    f"--model_name={_MODEL}",
    "--file_system_poll_wait_seconds=0",  # look once: EFS bills every request
    "--max_num_load_retries=0",  # exit with the cause, and not after five minutes
)
# A replica that is leaving goes on answering until every node and load balancer has heard of it.
DRAIN_SECONDS = 15


def url(config: Config) -> str:
    """Within the cluster."""
    address = f"http://{NAME}{config.run.platform.suffix}.{config.cluster.namespace}.svc:{PORT}"
    return address if config.serving.command else address + PATH


def model_files(serving: ServingSpec) -> tuple[str, list[str]]:
    """A folder of the volume, and patterns of which some path in it must match one."""
    return f"runs/{serving.run}/model", ["*"] if serving.command else [_SAVED_MODEL, f"[0-9]*/{_SAVED_MODEL}"]


def no_model(serving: ServingSpec) -> str:
    saved_model = "no model/saved_model.pb or model/<number>/saved_model.pb, which TensorFlow Serving needs"
    return f"serving.run: {serving.run} has {'nothing in model/' if serving.command else saved_model}."


def serving_objects(config: Config) -> Server | None:
    serving, namespace, name = config.serving, config.cluster.namespace, NAME + config.run.platform.suffix
    if not serving.run:
        return None
    ports = [{"name": "http", "port": PORT}, {"name": "grpc", "port": _GRPC_PORT}]
    admitted: list[Manifest] = [{"from": [{"namespaceSelector": {}}], "ports": [{"port": p["port"]} for p in ports]}]
    if serving.ingress:  # a load balancer is no pod
        admitted.append({"ports": [{"port": PORT}]})
    policy = {"podSelector": {"matchLabels": selector(name)}, "policyTypes": ["Ingress"], "ingress": admitted}
    # Without `replicas`, the number is the autoscaler's alone, and no update puts it back.
    deployment = {
        "selector": {"matchLabels": selector(name)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "template": _pod(config, name, serving.run),
    }
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": serving.cpu_percent}}
    scaling = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": serving.min_replicas,
        "maxReplicas": serving.max_replicas,
        "metrics": [{"type": "Resource", "resource": cpu}],
    }
    service = {"selector": selector(name), "ports": ports}
    return Server(
        [
            manifest("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=policy),
            annotated(manifest("v1", "Service", name, namespace, spec=service), SKIP_AWAIT),
        ],
        manifest("apps/v1", "Deployment", name, namespace, spec=deployment),
        [
            manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=scaling),
            *([ingress(name, namespace, PORT, serving.ingress)] if serving.ingress else []),
        ],
    )


def _pod(config: Config, name: str, run: str) -> Manifest:
    serving, platform = config.serving, config.run.platform
    volume_labels, placement = volumes.beside_volume(platform)
    folder, patterns = model_files(serving)
    variables = {"TFEKS_RUN_ID": run, "TFEKS_MODEL_DIR": _FOLDER}
    environment = variables | {"HOME": layout.SCRATCH, "NVIDIA_VISIBLE_DEVICES": "void"}
    shared = {
        "image": serving.image,
        "env": [{"name": key, "value": value} for key, value in environment.items()],
        "resources": serving.resources.model_dump(),
        "securityContext": restricted_container(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    # This comes first, because the kubelet would make the folder of a missing subPath, and so a run that never was.
    listings = [f"ls {layout.DATA}/{folder}/{pattern} >/dev/null 2>&1" for pattern in patterns]
    test = " || ".join([*listings, f"{{ echo {shlex.quote(no_model(serving))}; exit 1; }}"])
    check = {
        "name": "model",
        "command": ["sh", "-c", test],
        "volumeMounts": [mount("data", layout.DATA, read_only=True)],
    }
    listens = {"tcpSocket": {"port": PORT}, "timeoutSeconds": 5}
    answers = listens if serving.command else {"httpGet": {"path": PATH, "port": PORT}, "timeoutSeconds": 5}
    server = {
        "name": "server",
        "command": [literal(word) for word in expand_command(serving.command or _TENSORFLOW_SERVING, variables)],
        "ports": [{"containerPort": PORT}, {"containerPort": _GRPC_PORT}],
        "startupProbe": answers | {"periodSeconds": 2, "failureThreshold": 300},
        "readinessProbe": answers,
        "livenessProbe": listens | {"failureThreshold": 6},
        "lifecycle": {"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}},
        "volumeMounts": [
            mount("data", _FOLDER, read_only=True) | {"subPath": folder},
            mount("scratch", layout.SCRATCH),
        ],
    }
    spec = {
        **placement,
        "initContainers": [check | shared],
        "containers": [server | shared],
        "volumes": [volumes.data_volume(platform), {"name": "scratch", "emptyDir": {}}],
    }
    return {"metadata": {"labels": selector(name) | {RUN_LABEL: run} | volume_labels}, "spec": spec}
