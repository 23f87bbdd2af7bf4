"""A run's Job, and the Service and NetworkPolicy that connect its pods."""

from ..agent import layout
from ..catalog import images
from ..catalog.instances import EFA
from ..config import RunSpec, needs
from ..config.run import ServerResources, WorkerResources
from ..config.values import format_millicores, format_size
from . import queue, scheduling, template, volumes, watcher
from .common import (
    AWAIT_CREATION,
    AWAIT_END,
    COMPONENT_LABEL,
    GPU,
    MANAGED_BY,
    RUN_LABEL,
    SERVICE_ACCOUNT,
    Manifest,
    annotated,
    literal,
    manifest,
    mount,
    restricted_container,
    restricted_pod,
)
from .files import projection
from .identity import Run
from .namespace import SECRET

# -I keeps the user's PYTHONPATH and code folder from shadowing the launcher's imports.
_LAUNCHER = ("python3", "-I", "-B", "-X", "utf8", f"{layout.LAUNCHER}/{layout.MAIN}")
_NO_DATA = {
    "action": "FailJob",
    "onExitCodes": {"containerName": layout.DATA_CONTAINER, "operator": "In", "values": [layout.FATAL]},
}
_FAILURE_RULES = (
    {
        "action": "FailJob",
        "onExitCodes": {"containerName": "worker", "operator": "In", "values": [layout.FATAL]},
    },
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    # `kubectl delete pod` sets no condition, but the launcher's status tells that it was stopped from outside.
    {"action": "Ignore", "onExitCodes": {"containerName": "worker", "operator": "In", "values": [layout.TERMINATED]}},
)


def service(spec: RunSpec, run: Run) -> Manifest:
    body = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {RUN_LABEL: run.id}}
    return manifest("v1", "Service", run.id, spec.platform.namespace, {RUN_LABEL: run.id}, spec=body)


def network_policy(spec: RunSpec, run: Run) -> Manifest:
    """TensorFlow's ports have no authentication. All ports are open within the run, as NCCL picks its own."""
    body = {
        "podSelector": {"matchLabels": {RUN_LABEL: run.id}},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": {"matchLabels": {RUN_LABEL: run.id}}}]}],
    }
    namespace = spec.platform.namespace
    return manifest("networking.k8s.io/v1", "NetworkPolicy", run.id, namespace, {RUN_LABEL: run.id}, spec=body)


def job(spec: RunSpec, run: Run, files: dict[str, list[Manifest]]) -> Manifest:
    """`files` maps each folder in the pods to the ConfigMaps that fill it."""
    training = spec.training
    body: Manifest = {
        "completionMode": "Indexed",
        "completions": training.worker.replicas,
        "parallelism": training.worker.replicas,
        "backoffLimit": training.backoff_limit,
        "activeDeadlineSeconds": spec.placement.deadline_seconds,
        "podReplacementPolicy": "Failed",  # two pods of one index would write the same files
    }
    if training.rules.runs_together:
        body["successPolicy"] = {"rules": [{"succeededIndexes": "0"}]}
    if training.restart_policy == "Never":  # Kubernetes allows no failure policy under OnFailure
        body["podFailurePolicy"] = {"rules": [*_FAILURE_RULES, *[_NO_DATA] * bool(spec.data)]}
        # With one limit for the Job, each lost pod would double the delay before the next is replaced.
        body |= {"backoffLimitPerIndex": training.backoff_limit, "maxFailedIndexes": 0}
    body["template"] = template.apply(_pod(spec, run, files), training.template)
    result = manifest(
        "batch/v1", "Job", run.id, spec.platform.namespace, {RUN_LABEL: run.id, **queue.job_labels(spec)}, spec=body
    )
    result = annotated(result, {"pulumi.com/patchForce": "true"})  # `stop` and `retry` write to Pulumi's Jobs too
    return annotated(result, AWAIT_END if training.wait else AWAIT_CREATION)


def _pod(spec: RunSpec, run: Run, files: dict[str, list[Manifest]]) -> Manifest:
    training = spec.training
    placement_labels, placement = scheduling.labels_and_fields(spec, run)
    sources, mounts = _volumes(spec, files)
    mounts += [*_for_copying(spec), *_copies(spec)]
    body: Manifest = {
        "restartPolicy": training.restart_policy,
        "subdomain": run.id,
        "serviceAccountName": SERVICE_ACCOUNT + spec.platform.suffix,
        **restricted_pod(training.image_pull_secrets),
        **placement,
        "containers": [_container(spec, run, "worker", spec.worker_resources, mounts)],
        "volumes": sources,
    }
    if training.servers:
        server = _container(spec, run, "parameter-server", training.parameter_server.resources, mounts)
        body["initContainers"] = [server | {"restartPolicy": "Always"}]
    if spec.data:
        body["initContainers"] = [_making_places(spec, mounts), *body.get("initContainers", ())]
    if spec.placement.waits_for_nodes:  # unlike the Job's deadline, this one starts when the pod gets its node
        body["activeDeadlineSeconds"] = training.timeouts.total + training.timeouts.start
    watch_labels, watch_annotations = watcher.pod_metadata(spec, run)
    metadata = {
        "labels": {**MANAGED_BY, COMPONENT_LABEL: "training", RUN_LABEL: run.id, **placement_labels, **watch_labels},
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", **watch_annotations},
    }
    return {"metadata": metadata, "spec": body}


def _volumes(spec: RunSpec, files: dict[str, list[Manifest]]) -> tuple[list[Manifest], list[Manifest]]:
    sources = [
        volumes.data_volume(spec.platform),
        {"name": "scratch", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},  # NCCL and data loaders outgrow the usual 64 MiB
    ]
    mounts = [mount("data", layout.DATA), mount("scratch", layout.SCRATCH), mount("shm", "/dev/shm")]
    for path, config_maps in files.items():
        if config_maps:
            name = path.rpartition("/")[2]
            parts = [projection(item) for item in config_maps]
            sources.append({"name": name, "projected": {"sources": parts}})
            mounts.append(mount(name, path, read_only=True))
    for path, dataset in volumes.datasets(spec.platform).items():
        sources.append(dataset)
        mounts += [mount(dataset["name"], path, read_only=True)] * (path not in spec.data)
    return sources + [{"name": layout.DATA_CONTAINER, "emptyDir": {}}] * bool(spec.data), mounts


def _for_copying(spec: RunSpec) -> list[Manifest]:
    """The originals of `training.data`, and the folder for its copies."""
    names = {layout.DATA: "data"} | {path: each["name"] for path, each in volumes.datasets(spec.platform).items()}
    originals = [mount(name, layout.SOURCES + path, read_only=True) for path, name in names.items()]
    return [*originals, mount(layout.DATA_CONTAINER, layout.COPIES)] if spec.data else []


def _copies(spec: RunSpec) -> list[Manifest]:
    """Read-only, as what a script wrote there would go with the pod."""
    return [
        mount(layout.DATA_CONTAINER, path, read_only=True) | {"subPath": str(number)}
        for number, path in enumerate(spec.data)
    ]


def _making_places(spec: RunSpec, mounts: list[Manifest]) -> Manifest:
    return {
        "name": layout.DATA_CONTAINER,
        "image": spec.training.image,
        "command": [*_LAUNCHER, "data"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": {"requests": {"cpu": "1m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "securityContext": restricted_container(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [each for each in mounts if each["mountPath"].startswith("/tfeks/")],
    }


def _container(
    spec: RunSpec, run: Run, name: str, resources: WorkerResources | ServerResources, mounts: list[Manifest]
) -> Manifest:
    gpus = spec.training.worker.gpus if name == "worker" else 0
    devices = {GPU: gpus, EFA: needs.efa_devices(spec.training, spec.pool)} if name == "worker" else {}
    amounts = {
        key: {"cpu": format_millicores(amount.cpu), "memory": format_size(amount.memory)}
        | {device: str(number) for device, number in devices.items() if number}
        for key, amount in (("requests", resources.requests), ("limits", resources.limits))
    }
    return {
        "name": name,
        "image": spec.training.image,
        "command": [*_LAUNCHER, name],
        "env": _environment(spec, run, gpus),
        "resources": amounts,
        "securityContext": restricted_container(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": list(mounts),
    }


def _environment(spec: RunSpec, run: Run, gpus: int) -> list[Manifest]:
    training, image = spec.training, images.contents(spec.training.image)
    plain = {
        "TFEKS_RUN_DIR": run.directory,
        "TFEKS_RUN_ID": run.id,
        "TFEKS_DATA_DIR": layout.DATA,
        "TFEKS_DATASETS_DIR": layout.DATASETS,
        "TFEKS_HYPERPARAMETERS": f"{layout.CONFIG}/{layout.HYPERPARAMETERS_FILE}",
        "TFEKS_SCRATCH_DIR": layout.SCRIPT_SCRATCH,
        # CUDA images ask the runtime for every GPU of the node, whatever the pod requested.
        **({} if gpus else {"NVIDIA_VISIBLE_DEVICES": "void"}),
        # A plain image does not ask for the driver's libraries, and the runtime's default may leave out libcuda.
        **({"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"} if gpus and image and image.plain else {}),
        **run.settings["env"],
    }
    fields = {
        "TFEKS_POD_INDEX": "metadata.annotations['batch.kubernetes.io/job-completion-index']",
        "TFEKS_SUBMISSION": "metadata.labels['batch.kubernetes.io/controller-uid']",
    }
    return [
        *({"name": name, "value": literal(value)} for name, value in plain.items()),
        *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()),
        *(
            {"name": name, "valueFrom": {"secretKeyRef": {"name": SECRET + spec.platform.suffix, "key": name}}}
            for name in sorted(training.secret_env)
        ),
    ]
