"""The ConfigMaps that carry the launcher, the code and a run's settings.

Each is named for its content. A change therefore replaces the Job, and never alters a running pod's files.
"""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any

from ..catalog import versions
from ..config import Config, requirements
from ..agent import layout
from .common import RUN_LABEL, Manifest, manifest
from .identity import Run, digest, sweep_id

# In base64 this still fits the 256 KiB annotation that `kubectl apply` adds.
CHUNK_BYTES = 192_000
FOLDER_MARK = "--"  # a ConfigMap's key cannot hold a slash


def _config_map(config: Config, name: str, run: Run | None = None, **content: dict[str, str]) -> Manifest:
    labels = {RUN_LABEL: run.id} if run else {}
    return manifest("v1", "ConfigMap", name, config.cluster.namespace, labels, immutable=True, **content)


@cache
def launcher_source() -> dict[str, str]:
    """By path within the launcher's folder."""
    folder = Path(layout.__file__).parent
    files = sorted([*folder.glob("*.py"), *folder.glob("site/**/*.py")])
    return {file.relative_to(folder).as_posix(): file.read_text(encoding="utf-8") for file in files}


def launcher(config: Config) -> Manifest:
    data = {path.replace("/", FOLDER_MARK): text for path, text in launcher_source().items()}
    return _config_map(config, f"launcher-{digest(data)}", data=data)


def code(config: Config) -> list[Manifest]:
    if config.code is None:
        return []
    archive = config.code.archive
    return [
        _config_map(
            config,
            f"code-{config.code.content_hash[:12]}-{number}",
            binaryData={f"{number:03}": base64.b64encode(archive[start : start + CHUNK_BYTES]).decode()},
        )
        for number, start in enumerate(range(0, len(archive), CHUNK_BYTES))
    ]


def generation(config: Config) -> Manifest:
    """No pod reads this. Pulumi deletes every Job before it replaces it, whatever the Jobs are called."""
    return _config_map(config, "tfeks-generation", data={"sweep": sweep_id(config)})


def hyperparameters(config: Config, run: Run) -> Manifest:
    data = {layout.HYPERPARAMETERS_FILE: json.dumps(run.settings["hyperparameters"])}
    return _config_map(config, f"{run.id}-hyperparameters", run, data=data)


def origin(config: Config, run: Run) -> Manifest:
    """Where the run came from. It keeps its name, because a new commit with the same code must restart nothing."""
    data = {layout.ORIGIN_FILE: json.dumps({"git": config.code.git if config.code else None})}
    return manifest("v1", "ConfigMap", f"{run.id}-origin", config.cluster.namespace, {RUN_LABEL: run.id}, data=data)


def _keras_upgrade(config: Config) -> str | None:
    """The default image's Keras does not reduce gradients. The image is part of run ids, so it stays."""
    lines = (*config.requirements, *config.constraints)
    if config.training.image.removeprefix("docker.io/") != versions.TENSORFLOW_IMAGE or "--hash" in str(lines):
        return None
    return f"keras=={versions.KERAS}" if versions.KERAS in requirements.specifier(lines, "keras") else None


def launch(config: Config, run: Run) -> Manifest:
    training = config.training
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
        "reduces_gradients": training.reduces_gradients,
        "first_sound_keras": versions.FIRST_SOUND_KERAS,
        "keras_upgrade": _keras_upgrade(config),
        "secrets": sorted(training.secret_env),
    }
    # The budget is in the name so that raising it replaces, and so resumes, a Job that it has stopped.
    name = f"{run.id}-launch-{digest([content, training.budget_usd])}"
    return _config_map(config, name, run, data={layout.LAUNCH_FILE: json.dumps(content, sort_keys=True)})
