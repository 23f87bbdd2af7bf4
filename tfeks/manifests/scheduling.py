"""The fields of a run's pods that decide which nodes they get."""

from ..config import RunSpec
from . import volumes
from .common import GPU_TOLERATION, GROUP_LABEL, RUN_LABEL, Manifest
from .identity import Run


def labels_and_fields(spec: RunSpec, run: Run) -> tuple[dict[str, str], Manifest]:
    labels, affinity = volumes.same_node(spec.platform)
    if spec.placement.one_zone:  # traffic between zones is slower, and billed
        term = {"labelSelector": {"matchLabels": {RUN_LABEL: run.id}}, "topologyKey": "topology.kubernetes.io/zone"}
        affinity = {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    return labels, _placement(spec) | affinity


def _placement(spec: RunSpec) -> Manifest:
    training = spec.training
    selector = training.node_selector | (
        {} if spec.placement.group == "existing" else {GROUP_LABEL: spec.placement.label}
    )
    tolerations = [dict(GPU_TOLERATION)] if spec.placement.group == "gpu" or training.worker.gpus else []
    tolerations += training.plain_tolerations
    placement = {"nodeSelector": dict(sorted(selector.items())), "tolerations": tolerations}
    return {key: value for key, value in placement.items() if value}
