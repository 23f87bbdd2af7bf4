"""All that exists only so that an earlier release's state opens. tests/fixtures/states has such states."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tfeks.config import Config, RunSpec
from tfeks.config.values import format_millicores, format_size
from tfeks.manifests import Manifest, volumes
from tfeks.manifests.common import GPU_TOLERATION, GROUP_LABEL, SERVICE_ACCOUNT
from tfeks.manifests.identity import digest

# The training keys that 0.1 had.
_KEYS = {
    *("name", "strategy", "image", "command", "hyperparameterFlags", "env", "secretEnv", "resumeFrom", "budgetUsd"),
    *("worker", "parameterServer", "nodeSelector", "tolerations", "imagePullSecrets"),
    *("backoffLimit", "restartPolicy", "timeouts"),
}
_TIMEOUTS = {"start", "stall", "total"}


def pinned(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """0.1 pinned no cluster name. That output is a name, and not a context, if the stack has a region."""
    stored = dict(outputs.get("pinned", {}))
    return {"cluster_name": outputs.get("cluster_name"), **stored} if stored.get("region") else stored


def with_earlier_names(config: Config, objects: list[Manifest]) -> Config:
    """0.1 gave no name a suffix, and a new name would take the service account from its pods."""
    if SERVICE_ACCOUNT not in (each["metadata"]["name"] for each in objects if each.get("kind") == "ServiceAccount"):
        return config
    return replace(config, run=replace(config.run, platform=config.run.platform.model_copy(update={"suffix": ""})))


def with_earlier_attributes(volume: Manifest, objects: list[Manifest]) -> Manifest:
    """A dataset's volume from before the cache cannot get its attributes, and to replace it would end every run.

    The driver takes an older option in their place, and ignores its folder.
    """
    name, spec = volume["metadata"]["name"], volume["spec"]
    earlier = (each for each in objects if each.get("kind") == "PersistentVolume")
    old = next((each for each in earlier if each["metadata"]["name"] == name), volume)
    if list(old["spec"]["csi"].get("volumeAttributes", ())) != ["bucketName"]:
        return volume
    return volume | {"spec": spec | {"csi": old["spec"]["csi"], "mountOptions": [*spec["mountOptions"], "cache /tmp"]}}


def has_same_settings(job: Manifest, mounted: list[Manifest], spec: RunSpec, settings: Mapping[str, Any]) -> bool:
    """0.1 did not note its settings on a Job, so they are read from it and from its ConfigMaps, `mounted`."""
    given = settings["training"]
    return (
        given.keys() <= _KEYS
        and given.get("timeouts", {}).keys() <= _TIMEOUTS
        and any(_is_same_launch(each, spec, settings["trial"]) for each in mounted)
        and _is_same_pod(job["spec"]["template"]["spec"], spec)
    )


def _is_same_launch(config_map: Manifest, spec: RunSpec, trial: Mapping[str, Any]) -> bool:
    training = spec.training
    launch = json.loads(config_map.get("data", {}).get("launch.json", "{}")) | {
        "trial": trial,
        "workers": training.worker.replicas,
        "servers": training.servers,
        "gpus": training.worker.gpus,
        "backoff_limit": training.backoff_limit,
        "restart_policy": training.restart_policy,
        "secrets": sorted(training.secret_env),
        **{f"{name}_timeout": getattr(training.timeouts, name) for name in _TIMEOUTS},
    }
    # The budget is nowhere but in this name.
    return bool(config_map["metadata"]["name"].endswith(f"-launch-{digest([launch, training.budget_usd])}"))


def _is_same_pod(pod: Manifest, spec: RunSpec) -> bool:
    group = spec.placement.group
    training, containers = spec.training, [*pod["containers"], *pod.get("initContainers", ())]
    found = [
        [(amount["cpu"], amount["memory"]) for each in containers for _, amount in sorted(each["resources"].items())],
        {GROUP_LABEL: "existing"} | pod.get("nodeSelector", {}),
        pod.get("tolerations", []),
        [each["name"] for each in pod.get("imagePullSecrets", ())],
        [each["persistentVolumeClaim"]["claimName"] for each in pod["volumes"] if "persistentVolumeClaim" in each],
        "affinity" in pod,
    ]
    amounts = [amount for each in training.containers.values() for amount in (each.limits, each.requests)]
    tolerations = training.plain_tolerations
    datasets = [volumes.dataset_claim_name(*each) for each in sorted(spec.platform.datasets.items())]
    return found == [
        [(format_millicores(amount.cpu), format_size(amount.memory)) for amount in amounts],
        {GROUP_LABEL: group} | training.node_selector,
        [GPU_TOLERATION, *tolerations] if group == "gpu" or training.worker.gpus else tolerations,
        list(training.image_pull_secrets),
        [spec.platform.claim, *datasets],
        spec.platform.single_node or spec.placement.one_zone,
    ]
