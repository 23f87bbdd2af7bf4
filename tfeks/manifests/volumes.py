"""The claims for the shared volume and the datasets."""

from ..agent import layout
from ..config import Config, PlatformInfo
from ..config.values import format_size
from .common import GPU_TOLERATION, GROUP_LABEL, SKIP_AWAIT, Manifest, annotated, manifest, restricted_pod
from .identity import digest

VOLUME_LABEL = "tfeks.io/volume"
# Neither EFS nor S3 has a size, and a static claim cannot be resized, so `storage.size` stays out of it.
NOMINAL_SIZE = "100Gi"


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
        claim = _claim(config, config.run.platform.claim, storage.access_mode, format_size(storage.size), chosen)
        # The class may bind only once a pod asks. A claim that a destroy has kept has an earlier field manager.
        return [annotated(claim, SKIP_AWAIT | {"pulumi.com/patchForce": "true"})]
    modes = {config.run.platform.claim: "ReadWriteMany"}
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


def data_volume(platform: PlatformInfo) -> Manifest:
    return {"name": "data", "persistentVolumeClaim": {"claimName": platform.claim}}


def datasets(platform: PlatformInfo) -> dict[str, Manifest]:
    """The volume for each path."""
    claims = {
        f"{layout.DATASETS}/{name}": dataset_claim_name(name, url) for name, url in sorted(platform.datasets.items())
    }
    return {
        path: {"name": claim, "persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
        for path, claim in claims.items()
    }


def same_node(platform: PlatformInfo) -> tuple[dict[str, str], Manifest]:
    """The labels and spec fields that keep all users of a ReadWriteOnce volume on one node."""
    if not platform.single_node:
        return {}, {}
    labels = {VOLUME_LABEL: digest(platform.claim)}
    term = {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": "kubernetes.io/hostname"}
    return labels, {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def beside_volume(platform: PlatformInfo) -> tuple[dict[str, str], Manifest]:
    """The labels and spec fields of a pod that needs the volume, but no GPU."""
    helpers = platform.helpers
    labels, affinity = same_node(platform)
    placement: Manifest = {} if platform.existing else {"nodeSelector": {GROUP_LABEL: "system"}}
    if affinity:  # whichever pod comes first picks the node for all, so it must be one that training can use
        selector = {"nodeSelector": dict(sorted(helpers.node_selector.items()))} if helpers.node_selector else {}
        placement = {**affinity, **selector, "tolerations": [dict(GPU_TOLERATION), *helpers.tolerations]}
    return labels, restricted_pod(helpers.image_pull_secrets) | placement
