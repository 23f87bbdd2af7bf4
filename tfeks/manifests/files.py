"""The ConfigMaps that carry the launcher, the code and a run's settings.

Each is named for its content. A change therefore replaces the Job, and never alters a running pod's files.
"""

import base64
import json
import math
from typing import Any

from ..agent import contents, layout
from ..config import RunSpec, needs, pod_template
from ..config.values import format_duration
from . import packages
from .common import COMPONENT_LABEL, RUN_LABEL, Manifest, manifest
from .identity import Run, digest, sweep_id

# In base64 this still fits the 256 KiB annotation that `kubectl apply` adds.
CHUNK_BYTES = 192_000
FOLDER_MARK = "--"  # a ConfigMap's key cannot hold a slash


def _config_map(
    spec: RunSpec, name: str, run: Run | None = None, *, large: bool = False, **content: dict[str, str]
) -> Manifest:
    labels = {RUN_LABEL: run.id} if run else {}
    labels |= {COMPONENT_LABEL: "files"} if large else {}
    return manifest("v1", "ConfigMap", name, spec.platform.namespace, labels, immutable=True, **content)


def _shared(spec: RunSpec, owner: Run | str, name: str, **content: dict[str, str]) -> Manifest:
    """`owner` is the one run that mounts it, or a name for the trials that share it."""
    prefix, run = (owner, None) if isinstance(owner, str) else (owner.id, owner)
    return _config_map(spec, f"{prefix}-{name}", run, large=True, **content)


def as_data(source: dict[str, str]) -> dict[str, str]:
    return {path.replace("/", FOLDER_MARK): text for path, text in source.items()}


def launcher(spec: RunSpec, owner: Run | str) -> list[Manifest]:
    parts = {part: as_data(contents.source(part)) for part in contents.of_run(spec.training.strategy)}
    return [_shared(spec, owner, f"{part}-{digest(data)}", data=data) for part, data in parts.items()]


def code(spec: RunSpec, owner: Run | str) -> list[Manifest]:
    if spec.code is None:
        return []
    archive = spec.code.archive
    return [
        _shared(
            spec,
            owner,
            f"code-{spec.code.content_hash[:12]}-{number}",
            binaryData={f"{number:03}": base64.b64encode(archive[start : start + CHUNK_BYTES]).decode()},
        )
        for number, start in enumerate(range(0, len(archive), CHUNK_BYTES))
    ]


def generation(spec: RunSpec) -> Manifest:
    """No pod reads this. Pulumi deletes every Job before it replaces it, whatever the Jobs are called."""
    return _config_map(spec, f"tfeks-generation{spec.platform.suffix}", data={"sweep": sweep_id(spec)})


def hyperparameters(spec: RunSpec, run: Run) -> Manifest:
    data = {layout.HYPERPARAMETERS_FILE: json.dumps(run.settings["hyperparameters"])}
    return _config_map(spec, f"{run.id}-hyperparameters", run, data=data)


def origin(spec: RunSpec, run: Run) -> Manifest:
    """Where the run came from. It keeps its name, because a new commit with the same code must restart nothing."""
    data = {layout.ORIGIN_FILE: json.dumps({"git": spec.code.git if spec.code else None})}
    if spec.code and spec.code.left_out:
        data[layout.LEFT_OUT_FILE] = json.dumps(spec.code.left_out)
    return manifest("v1", "ConfigMap", f"{run.id}-origin", spec.platform.namespace, {RUN_LABEL: run.id}, data=data)


def _own_budget(spec: RunSpec) -> int | None:
    """Without a queue the trials of a sweep share one deadline, which only their Jobs can keep."""
    return spec.placement.budget_seconds if spec.platform.queue or not spec.training.sweep else None


def _nodes(spec: RunSpec, run: Run) -> float | None:
    """A trial counts with its share of the nodes, and a single run with whole ones."""
    place = spec.placement
    if place.group in ("system", "existing") or not place.sharing:
        return 0 if place.group == "system" else None
    nodes = min(spec.training.worker.replicas / place.sharing, spec.pool.most_nodes)
    return round(nodes, 4) if run.trial else math.ceil(nodes)


def _cores(spec: RunSpec) -> int:
    """The size of the thread pools. A parameter server gets it too, and has only its sidecar's CPU for them."""
    resources = spec.training.worker.resources.filled() if spec.training.servers else spec.worker_resources
    return math.ceil(resources.limits.cpu / 1000)


def _keys(spec: RunSpec) -> dict[str, Any]:
    """The keys of `training` that `retry` needs beside the run's settings. Its share of a budget is a timeout."""
    keys = spec.training.retry_keys()
    keys["timeouts"]["total"] = format_duration(min(spec.training.timeouts.total, _own_budget(spec) or 2**31))
    return keys


def launch(spec: RunSpec, run: Run) -> Manifest:
    training, nodes, price = spec.training, _nodes(spec, run), spec.placement.usd_per_node_hour
    content: dict[str, Any] = {
        "id": run.id,
        "settings": run.settings,
        "trial": run.trial,
        "sweep": run.sweep and run.sweep._asdict(),
        "most_nodes": run.sweep and spec.placement.most_nodes,
        "workers": training.worker.replicas,
        "servers": training.servers,
        "gpus": training.worker.gpus,
        "backoff_limit": training.backoff_limit,
        "restart_policy": training.restart_policy,
        "start_timeout": training.timeouts.start,
        "stall_timeout": training.timeouts.stall,
        "total_timeout": training.timeouts.total,
        "finish_timeout": training.timeouts.finish,
        "success_policy": training.success_policy,
        "lead_decides": training.success_policy == "Lead",
        **packages.launch_entries(spec),
        "secrets": sorted({*training.secret_env, *pod_template.secret_variables(training.template)}),
        "notify": training.notify,
        "budget_seconds": _own_budget(spec),
        "budget_usd": training.budget_usd,
        "idle_seconds": spec.pool.idle_seconds,
        "data": spec.data,
        "disk_limit": needs.disk_limit(training),
        "efa": needs.uses_efa(training, spec.pool),
        "nodes": nodes,
        "usd_per_hour": round(nodes * price, 4) if nodes and price else 0 if nodes == 0 else None,
        "idle_gpu_timeout": training.timeouts.idle_gpu,
        "cores": _cores(spec),
        "keys": _keys(spec),
    }
    name = f"{run.id}-launch-{digest(content)}"
    return _config_map(spec, name, run, data={layout.LAUNCH_FILE: json.dumps(content, sort_keys=True)})


def projection(config_map: Manifest) -> Manifest:
    items = [{"key": key, "path": key.replace(FOLDER_MARK, "/")} for key in config_map.get("data", ())]
    nested = any(item["key"] != item["path"] for item in items)
    return {"configMap": {"name": config_map["metadata"]["name"], **({"items": items} if nested else {})}}
