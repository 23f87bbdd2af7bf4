"""What the cluster holds now. Pulumi's state knows neither how a Job fares nor of those that `tfeks submit` made.

The Kubernetes client is imported where it is used: that is slow, and most updates have nothing to ask.
"""

from typing import TYPE_CHECKING

import pulumi

from tfeks.config import Config
from tfeks.errors import Failure
from tfeks.manifests import Manifest
from tfeks.manifests.common import DRAFT, OWNER, RUN_LABEL

from .state import Previous

if TYPE_CHECKING:
    from tfeks.backends.kubernetes.api import Api


def api(config: Config, previous: Previous, namespace: str) -> "Api | None":
    """For the cluster of this update. None if this update makes it."""
    if not config.cluster.existing and not (previous.kubeconfig and previous.aws.within(config.region).cluster_name):
        return None
    from tfeks.backends.kubernetes import credentials
    from tfeks.backends.kubernetes.api import Api

    return Api(credentials.load(config, previous.kubeconfig), namespace)


def jobs(config: Config, previous: Previous, namespace: str) -> list[Manifest] | None:
    """The runs' Jobs, or None as `api`. Raises `Failure` if the cluster does not tell."""
    cluster = api(config, previous, namespace)
    return cluster.items("jobs", labelSelector=RUN_LABEL) if cluster else None


def moves_context(config: Config, previous: Previous) -> bool:
    existing = config.cluster.existing
    return existing is not None and previous.outputs.get("cluster_name") != existing.context


def require_context(config: Config, previous: Previous) -> None:
    """The provider previews a move to a misspelt context without an error, and the move begins by deleting the runs."""
    try:
        api(config, previous, config.cluster.namespace)
    except Failure as error:
        raise pulumi.RunError(str(error)) from None


def submitted(config: Config, previous: Previous, runs: set[str]) -> set[str]:
    """Those of `runs` that have a Job from `tfeks submit`."""
    try:
        found = jobs(config, previous, config.cluster.namespace)
    except Failure as error:
        doubt = f"cannot tell whether `tfeks submit` has started {min(runs)} already: {error}"
        if not pulumi.runtime.is_dry_run():
            advice = "If this update is to restore your access, make it first without the new run."
            raise pulumi.RunError(f"{doubt}\n{advice}") from None
        pulumi.log.warn(f"This preview {doubt}")  # it must work for someone who cannot reach the cluster
        return set()
    return runs & {job["metadata"]["name"] for job in found or () if is_submitted(job)}


def is_submitted(job: Manifest) -> bool:
    annotations = job["metadata"].get("annotations", {})
    return OWNER in annotations and DRAFT not in annotations


def has_ended(job: Manifest) -> bool:
    return bool(_conditions(job) & {"Complete", "Failed"})


def has_failed(job: Manifest) -> bool:
    return "Failed" in _conditions(job)


def _conditions(job: Manifest) -> set[str]:
    return {each["type"] for each in job["status"].get("conditions", ()) if each["status"] == "True"}
