"""What `__main__.py` does: read the stack's configuration, build the components, name the outputs."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_kubernetes as k8s
from pulumi.runtime import config as runtime_config

from tfeks import cost
from tfeks.config import Config, from_pulumi
from tfeks.config.platform import Existing
from tfeks.manifests.namespace import owns_namespace
from tfeks.manifests.team import PLATFORM_FILE

from . import history, live, outcome, stopping
from .history import Pinned
from .objects import after
from .training import Training
from .upgrades import Previous

if TYPE_CHECKING:
    from .platform import ParkedPlatform, Platform


def load_config(root: Path) -> Config:
    """The stack's checked configuration. Paths in it are relative to `root`, the project's folder."""
    # pulumi.Config cannot list keys, and so cannot show a misspelt one.
    values = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    with history.refusing():
        config = from_pulumi(values, root.resolve(), project=pulumi.get_project(), stack=pulumi.get_stack())
    for warning in config.warnings:
        pulumi.log.warn(str(warning))
    return config


def deploy(config: Config) -> dict[str, Any]:
    """Builds the stack and returns its outputs. Export them all: the next update reads `pinned`."""
    with history.refusing():
        if config.cluster.parked:
            return _parked(config)
        existing = config.cluster.existing
        training, outputs = _on_existing(config, existing) if existing else _on_eks(config)

    if pulumi.runtime.is_dry_run():
        stopping.warn(training, config.run.platform)
    elif config.training.wait:
        outcome.fail_with_runs(training, config.cluster.namespace)
    runs = training.workload.runs
    outputs |= {
        "namespace": config.cluster.namespace,
        "persistent_volume_claim": config.run.platform.claim,
        "platform": json.loads(training.workload.team[0]["data"][PLATFORM_FILE]),
        "job_names": [each.run.id for each in runs],
        "cost": cost.estimate(config).as_dict(),
        "what_next": _next_command(config),  # Pulumi sorts the outputs, so `up` ends with this one
    }
    if config.serving.run:
        outputs["serving_url"] = training.serving_url
    if runs:
        outputs |= {
            "job_name": runs[0].run.id,
            "config_map": runs[0].hyperparameters["metadata"]["name"],
            "run_dir": runs[0].run.directory,
        }
    return outputs


def _next_command(config: Config) -> str:
    training = config.training
    command = "submit" if not training.enabled else "fetch" if training.wait else "logs -f"
    return f"tfeks {'serve' if config.serving.run else command} --stack {pulumi.get_stack()}"


def _on_existing(config: Config, existing: Existing) -> tuple[Training, dict[str, Any]]:
    before, storage = history.recall(config), config.storage
    if history.last_update().get("outputs", {}).get("cluster_name") != existing.context and Previous().jobs:
        live.require_context(config)
    # Given "", the provider merges the files of KUBECONFIG as kubectl does. Given None, it takes them for one path.
    path = str(config.root / os.path.expanduser(existing.kubeconfig)) if existing.kubeconfig else ""
    made = not storage.claim_name
    kept = made and storage.on_destroy == "retain"
    if kept and owns_namespace(config) and before.volume != history.claim_id(config, existing):
        pulumi.log.warn(
            f"cluster.namespace: if {config.cluster.namespace} exists, the stack takes it over and limits all pods "
            "in it. To share a namespace with other work, set storage.claimName."
        )
    provider = k8s.Provider(
        "existing",
        kubeconfig=path,
        context=existing.context,
        cluster_identifier=existing.context,
        upsert_existing_objects=kept,  # takes back the namespace and the claim that a destroy has left
    )
    training = Training("training", config, provider)
    pinned = Pinned(history.claim_id(config, existing), made, deletable=made and not kept)
    return training, {
        "kubeconfig": pulumi.Output.secret(path),
        "cluster_name": existing.context,
        history.OUTPUT: after(training.claims, vars(pinned)),
    }


def _on_eks(config: Config) -> tuple[Training, dict[str, Any]]:
    from .platform import Platform

    platform = Platform("platform", config)
    training = Training("training", config, platform.provider, volumes=platform.volumes, needs=platform.ready)
    return training, {"kubeconfig": platform.kubeconfig, "connection": platform.connection, **_aws_outputs(platform)}


def _parked(config: Config) -> dict[str, Any]:
    from .platform import ParkedPlatform

    platform = ParkedPlatform("platform", config)
    if pulumi.runtime.is_dry_run():
        stopping.warn_of_parking()
    return _aws_outputs(platform) | {
        "job_names": [],
        "cost": cost.estimate(config).as_dict(),
        "what_next": "pulumi config set --path cluster.parked false && pulumi up",
    }


def _aws_outputs(platform: "Platform | ParkedPlatform") -> dict[str, Any]:
    return {
        "cluster_name": platform.cluster_name,
        "file_system_id": platform.file_system_id,
        "training_role_name": platform.training_role_name,
        **({"ci_role_arn": platform.ci_role_arn} if platform.ci_role_arn is not None else {}),
        history.OUTPUT: platform.pinned,
    }
