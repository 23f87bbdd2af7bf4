"""What lets people submit runs without Pulumi: the platform's description, the runs' owner, and the members' rights."""

from ..config import Config, PlatformInfo
from .common import COMPONENT_LABEL, RBAC, Manifest, grant, manifest, rule

PLATFORM_SELECTOR = {COMPONENT_LABEL: "platform"}
PLATFORM_FILE = "platform.json"
MEMBERS_GROUP = "tfeks-members"


def platform_info(platform: PlatformInfo) -> Manifest:
    data = {PLATFORM_FILE: platform.as_json()}
    name = f"tfeks-platform{platform.suffix}"
    return manifest("v1", "ConfigMap", name, platform.namespace, PLATFORM_SELECTOR, data=data)


def submitted_runs(platform: PlatformInfo) -> Manifest:
    """Owns every submitted Job, so deleting it ends them. It is also the runs' ledger, which Pulumi never edits."""
    return manifest("v1", "ConfigMap", f"tfeks-runs{platform.suffix}", platform.namespace)


def member_access(config: Config) -> list[Manifest]:
    """Members only create a run's other objects. Those go when their Job does, so no platform object can be deleted."""
    platform = config.run.platform
    if not config.cluster.members:
        return []
    rules = [
        rule("batch", "jobs", "get list create patch delete"),
        rule("", "configmaps services", "get list create"),
        rule("networking.k8s.io", "networkpolicies", "get create"),
        rule("", "configmaps", "patch") | {"resourceNames": [submitted_runs(platform)["metadata"]["name"]]},
        rule("", "pods events persistentvolumeclaims", "get list"),
        rule("", "pods/exec pods/portforward", "get create"),
        rule("apps", "deployments", "get"),
        rule("autoscaling", "horizontalpodautoscalers", "get"),
        rule("kueue.x-k8s.io", "workloads", "list"),
        # Some clusters ask for this before an object may hold up its owner's deletion.
        rule("batch", "jobs/finalizers", "update"),
        rule("", "configmaps/finalizers", "update"),
    ]
    names = [("User", name) for name in config.cluster.members] if platform.existing else [("Group", MEMBERS_GROUP)]
    subjects = [{"apiGroup": RBAC, "kind": kind, "name": name} for kind, name in names]
    return grant(f"{MEMBERS_GROUP}{platform.suffix}", platform.namespace, rules, *subjects)
