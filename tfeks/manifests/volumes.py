"""The claims for the shared volume and the datasets."""

from ..config import Config
from ..config.values import format_size
from .common import GPU_TOLERATION, GROUP_LABEL, SKIP_AWAIT, Manifest, annotated, manifest
from .identity import digest

VOLUME_LABEL = "tfeks.io/volume"
# Neither EFS nor S3 has a size, and a static claim cannot be resized, so `storage.size` stays out of it.
NOMINAL_SIZE = "100Gi"


def claim_name(config: Config) -> str:
    return config.storage.claim_name or "training-data"


def dataset_claim_name(name: str, url: str) -> str:
    """Changes with the prefix, because a bound volume cannot be edited."""
    return f"dataset-{digest([name, url])}"


def volume_name(config: Config, claim: str) -> str:
    return f"tfeks-{config.cluster.namespace}-{claim}"


def claims(config: Config) -> list[Manifest]:
    storage = config.storage
    if storage.claim_name:
        return []
    if config.cluster.existing:
        chosen = {"storageClassName": storage.storage_class} if storage.storage_class else {}
        claim = _claim(config, claim_name(config), storage.access_mode, format_size(storage.size), chosen)
        # The class may bind only once a pod asks. A claim that a destroy has kept has an earlier field manager.
        return [annotated(claim, SKIP_AWAIT | {"pulumi.com/patchForce": "true"})]
    modes = {claim_name(config): "ReadWriteMany"}
    modes |= {dataset_claim_name(*dataset): "ReadOnlyMany" for dataset in sorted(storage.datasets.items())}
    return [
        _claim(
            config,
            name,
            mode,
            NOMINAL_SIZE,
            {"storageClassName": "", "volumeName": volume_name(config, name)},
        )
        for name, mode in modes.items()
    ]


def _claim(config: Config, name: str, mode: str, size: str, binding: Manifest) -> Manifest:
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": size}}, **binding}
    return manifest("v1", "PersistentVolumeClaim", name, config.cluster.namespace, spec=spec)


def data_volume(config: Config) -> Manifest:
    return {"name": "data", "persistentVolumeClaim": {"claimName": claim_name(config)}}


def same_node(config: Config) -> tuple[dict[str, str], Manifest]:
    """The labels and spec fields that keep all users of a ReadWriteOnce volume on one node."""
    if config.storage.access_mode != "ReadWriteOnce":
        return {}, {}
    labels = {VOLUME_LABEL: digest(claim_name(config))}
    term = {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": "kubernetes.io/hostname"}
    return labels, {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def beside_volume(config: Config) -> tuple[dict[str, str], Manifest]:
    """The labels and spec fields that place a pod which needs the volume, but no GPU."""
    if not config.cluster.existing:
        return {}, {"nodeSelector": {GROUP_LABEL: "system"}}
    labels, affinity = same_node(config)
    if not affinity:
        return {}, {}
    # Whichever pod comes first picks the node for all, so it must be one that training can use.
    training = config.training
    tolerations = [item.model_dump(by_alias=True, exclude_none=True) for item in training.tolerations]
    selector = {"nodeSelector": dict(sorted(training.node_selector.items()))} if training.node_selector else {}
    return labels, {**affinity, **selector, "tolerations": [dict(GPU_TOLERATION), *tolerations]}
