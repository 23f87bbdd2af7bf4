"""The namespace and its guard rails."""

from ..config import Config
from ..config.values import format_millicores, format_size
from .common import GPU, SERVICE_ACCOUNT, Manifest, manifest

SECRET = "training-secrets"
# Room beside the runs for TensorBoard and for the pods of `tfeks upload`, `fetch` and `logs`.
_SPARE_MILLICORES, _SPARE_BYTES = 4000, 8 * 2**30


def owns_namespace(config: Config) -> bool:
    """A namespace that was there before may hold other people's work, which our rules must not limit."""
    return not config.storage.claim_name and config.cluster.namespace != "default"


def namespace_objects(config: Config) -> list[Manifest]:
    name = config.cluster.namespace
    account = manifest("v1", "ServiceAccount", SERVICE_ACCOUNT, name, automountServiceAccountToken=False)
    if not owns_namespace(config):
        return [account]
    defaults = {
        "default": {"cpu": "1", "memory": "1Gi"},
        "defaultRequest": {"cpu": "100m", "memory": "128Mi"},
    }
    # Policies add up: this one closes the namespace, and each run's own opens it to that run.
    closed = {"podSelector": {}, "policyTypes": ["Ingress"]}
    return [
        manifest("v1", "Namespace", name, None, {"pod-security.kubernetes.io/enforce": "restricted"}),
        account,
        manifest("v1", "ResourceQuota", "training", name, spec={"hard": _quota(config)}),
        manifest("v1", "LimitRange", "training", name, spec={"limits": [{"type": "Container", **defaults}]}),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "default-deny", name, spec=closed),
    ]


def _quota(config: Config) -> dict[str, str]:
    training = config.training
    pods = training.trials * training.worker.replicas
    requests = [resources.requests for resources in training.containers.values()]
    return {
        "requests.cpu": format_millicores(pods * sum(r.cpu for r in requests) + _SPARE_MILLICORES),
        "requests.memory": format_size(pods * sum(r.memory for r in requests) + _SPARE_BYTES),
        f"requests.{GPU}": str(pods * training.worker.gpus),
    }


def secret(config: Config) -> Manifest | None:
    """Kept apart from the rendered objects, so that nothing prints it by accident."""
    values = {name: value.get_secret_value() for name, value in sorted(config.training.secret_env.items())}
    if not values or not config.training.enabled:
        return None
    return manifest("v1", "Secret", SECRET, config.cluster.namespace, type="Opaque", stringData=values)
