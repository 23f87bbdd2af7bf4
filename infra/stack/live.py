"""What the cluster of the last update holds now. Pulumi's state knows neither how a Job fares nor of submitted ones."""

import json
from typing import TYPE_CHECKING

import pulumi

from tfeks.config import Config
from tfeks.errors import UsageError
from tfeks.manifests import Manifest
from tfeks.manifests.common import DRAFT, OWNER, RUN_LABEL

from . import history

if TYPE_CHECKING:
    from tfeks.backends.kubernetes.api import Api


def _last_api(namespace: str) -> "Api":
    last = history.last_update()["outputs"]
    in_cluster = last[history.OUTPUT].get("region")
    from kubernetes import client, config  # slow to import, and most updates have nothing to ask

    from tfeks.backends.kubernetes.api import Api

    configuration = client.Configuration()
    options = {"client_configuration": configuration, "persist_config": False}
    if in_cluster:
        config.load_kube_config_from_dict(json.loads(last["kubeconfig"]), **options)
    else:
        config.load_kube_config(last["kubeconfig"] or None, last["cluster_name"], **options)
    return Api(configuration, namespace)


def jobs(namespace: str) -> list[Manifest] | None:
    """The runs' Jobs, or None: a preview must work for someone who cannot reach the cluster."""
    try:
        return _last_api(namespace).items("jobs", labelSelector=RUN_LABEL)
    except Exception:
        return None


def api(config: Config) -> "Api | None":
    """For the cluster of this update. None if this update makes it, or there are no credentials for it."""
    from tfeks.backends.kubernetes import credentials
    from tfeks.backends.kubernetes.api import Api

    try:
        namespace = config.cluster.namespace
        return Api(credentials.load(config, None), namespace) if config.cluster.existing else _last_api(namespace)
    except Exception:
        return None


def require_context(config: Config) -> None:
    """The provider previews a move to a misspelt context without an error, and the move begins by deleting the runs."""
    from tfeks.backends.kubernetes import credentials

    try:
        credentials.load(config, None)
    except UsageError as error:
        raise pulumi.RunError(str(error)) from None


def is_submitted(job: Manifest) -> bool:
    annotations = job["metadata"].get("annotations", {})
    return OWNER in annotations and DRAFT not in annotations


def has_ended(job: Manifest) -> bool:
    return bool(_conditions(job) & {"Complete", "Failed"})


def has_failed(job: Manifest) -> bool:
    return "Failed" in _conditions(job)


def _conditions(job: Manifest) -> set[str]:
    return {each["type"] for each in job["status"].get("conditions", ()) if each["status"] == "True"}
