"""The ConfigMaps that carry the launcher, the code and a run's settings.

Each is named for its content. A change therefore replaces the Job, and never alters a running pod's files.
"""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any

from ..agent import layout
from ..catalog import versions
from ..config import RunSpec, requirements
from .common import RUN_LABEL, Manifest, manifest
from .identity import Run, digest, sweep_id

# In base64 this still fits the 256 KiB annotation that `kubectl apply` adds.
CHUNK_BYTES = 192_000
_LAUNCHER_FILES = ("__init__.py", "agent/*.py", "agent/site/**/*.py", "strategies/*.py")
FOLDER_MARK = "--"  # a ConfigMap's key cannot hold a slash


def _config_map(spec: RunSpec, name: str, run: Run | None = None, **content: dict[str, str]) -> Manifest:
    labels = {RUN_LABEL: run.id} if run else {}
    return manifest("v1", "ConfigMap", name, spec.platform.namespace, labels, immutable=True, **content)


@cache
def launcher_source() -> dict[str, str]:
    """By path within the pods' launcher folder."""
    root = Path(layout.__file__).parents[2]
    files = sorted(file for pattern in _LAUNCHER_FILES for file in root.glob(f"tfeks/{pattern}"))
    return {file.relative_to(root).as_posix(): file.read_text(encoding="utf-8") for file in files}


def launcher(spec: RunSpec) -> Manifest:
    data = {path.replace("/", FOLDER_MARK): text for path, text in launcher_source().items()}
    return _config_map(spec, f"launcher-{digest(data)}", data=data)


def code(spec: RunSpec) -> list[Manifest]:
    if spec.code is None:
        return []
    archive = spec.code.archive
    return [
        _config_map(
            spec,
            f"code-{spec.code.content_hash[:12]}-{number}",
            binaryData={f"{number:03}": base64.b64encode(archive[start : start + CHUNK_BYTES]).decode()},
        )
        for number, start in enumerate(range(0, len(archive), CHUNK_BYTES))
    ]


def generation(spec: RunSpec) -> Manifest:
    """No pod reads this. Pulumi deletes every Job before it replaces it, whatever the Jobs are called."""
    return _config_map(spec, "tfeks-generation", data={"sweep": sweep_id(spec)})


def hyperparameters(spec: RunSpec, run: Run) -> Manifest:
    data = {layout.HYPERPARAMETERS_FILE: json.dumps(run.settings["hyperparameters"])}
    return _config_map(spec, f"{run.id}-hyperparameters", run, data=data)


def origin(spec: RunSpec, run: Run) -> Manifest:
    """Where the run came from. It keeps its name, because a new commit with the same code must restart nothing."""
    data = {layout.ORIGIN_FILE: json.dumps({"git": spec.code.git if spec.code else None})}
    return manifest("v1", "ConfigMap", f"{run.id}-origin", spec.platform.namespace, {RUN_LABEL: run.id}, data=data)


def _keras_upgrade(spec: RunSpec) -> str | None:
    """The default image's Keras does not reduce gradients. The image is part of run ids, so it stays."""
    lines = (*spec.requirements, *spec.constraints)
    if spec.training.image.removeprefix("docker.io/") != versions.TENSORFLOW_IMAGE or "--hash" in str(lines):
        return None
    return f"keras=={versions.KERAS}" if versions.KERAS in requirements.specifier(lines, "keras") else None


def launch(spec: RunSpec, run: Run) -> Manifest:
    training = spec.training
    content: dict[str, Any] = {
        "id": run.id,
        "settings": run.settings,
        "trial": run.trial,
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
        "first_sound_keras": versions.FIRST_SOUND_KERAS,
        "keras_upgrade": _keras_upgrade(spec),
        "secrets": sorted(training.secret_env),
    }
    # The budget is in the name so that raising it replaces, and so resumes, a Job that it has stopped.
    name = f"{run.id}-launch-{digest([content, training.budget_usd])}"
    return _config_map(spec, name, run, data={layout.LAUNCH_FILE: json.dumps(content, sort_keys=True)})
