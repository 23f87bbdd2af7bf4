"""The stack's outputs, beside the two that `__main__.py` exports by name."""

import json
from typing import Any

import pulumi

from tfeks import cost
from tfeks.config import Config
from tfeks.manifests.team import PLATFORM_FILE

from .existing import ExistingCluster
from .objects import after
from .platform import Platform
from .training import Training


def other_outputs(config: Config, platform: Platform | ExistingCluster, training: Training) -> dict[str, Any]:
    outputs = platform.outputs | {
        "namespace": config.cluster.namespace,
        "persistent_volume_claim": config.run.platform.claim,
        "platform": json.loads(training.workload.team[0]["data"][PLATFORM_FILE]),
        "job_names": [each.run.id for each in training.workload.runs],
        "cost": cost.estimate(config).as_dict(),
        "what_next": _next_command(config),  # Pulumi sorts the outputs, so `up` ends with this one
    }
    if config.cluster.existing:  # there the claim is the volume, which is not remembered unless it has been made
        outputs["pinned"] = after(training.claims, outputs["pinned"])
    if config.serving.run:
        outputs["serving_url"] = training.serving_url
    for first in training.workload.runs[:1]:
        outputs |= {"config_map": first.hyperparameters["metadata"]["name"], "run_dir": first.run.directory}
    return outputs


def _next_command(config: Config) -> str:
    training = config.training
    command = "submit" if not training.enabled else "fetch" if training.wait else "logs -f"
    return f"tfeks {'serve' if config.serving.run else command} --stack {pulumi.get_stack()}"
