"""The namespace and its guard rails."""

from ..config import Config
from .common import SERVICE_ACCOUNT, Manifest, manifest

SECRET = "training-secrets"
# Members may create Services, and none of those may reach outside. The queue limits the pods.
_QUOTA = {"services.loadbalancers": "0", "services.nodeports": "0"}


def owns_namespace(config: Config) -> bool:
    """A namespace that was there before may hold other people's work, which our rules must not limit."""
    return not config.storage.claim_name and config.cluster.namespace != "default"


def namespace(config: Config) -> list[Manifest]:
    """The Namespace, if it is ours to make."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    return [manifest("v1", "Namespace", config.cluster.namespace, None, labels)] if owns_namespace(config) else []


def rules(config: Config) -> list[Manifest]:
    """The pods' service account, and their limits."""
    name = config.cluster.namespace
    account = manifest(
        "v1", "ServiceAccount", SERVICE_ACCOUNT + config.run.platform.suffix, name, automountServiceAccountToken=False
    )
    if not owns_namespace(config):
        return [account]
    defaults = {
        "default": {"cpu": "1", "memory": "1Gi"},
        "defaultRequest": {"cpu": "100m", "memory": "128Mi"},
    }
    # Policies add up: this one closes the namespace, and each run's own opens it to that run.
    closed = {"podSelector": {}, "policyTypes": ["Ingress"]}
    return [
        account,
        manifest("v1", "ResourceQuota", "training", name, spec={"hard": dict(_QUOTA)}),
        manifest("v1", "LimitRange", "training", name, spec={"limits": [{"type": "Container", **defaults}]}),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "default-deny", name, spec=closed),
    ]


def secret(config: Config) -> Manifest | None:
    """Kept apart from the rendered objects, so that nothing prints it by accident."""
    values = {name: value.get_secret_value() for name, value in sorted(config.training.secret_env.items())}
    if not values:
        return None
    return manifest(
        "v1", "Secret", SECRET + config.run.platform.suffix, config.cluster.namespace, type="Opaque", stringData=values
    )
