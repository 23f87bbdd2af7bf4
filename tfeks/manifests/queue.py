"""Kueue's objects, the values of its chart, and the labels with which a Job joins its queue."""

import json
import re

from ..catalog import versions
from ..catalog.instances import DISK
from ..config import Config, PlatformInfo, RunSpec, needs
from ..config.placement import quotas
from ..config.values import format_millicores, format_size
from .common import GROUP_LABEL, MANAGED_BY, Manifest, manifest
from .namespace import owns_namespace

API = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
TIME_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
_PRIORITIES = {"low": -100, "high": 100}  # a Job with no class has 0
READY_SECONDS = 15 * 60
# The Job's own deadline comes first, because it fails the Job, while Kueue only suspends it.
_AFTER_DEADLINE_SECONDS = 30

CONFIGURATION = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "health": {"healthProbeBindAddress": ":8081"},
    "webhook": {"port": 9443},
    "leaderElection": {"leaderElect": True, "resourceName": "tfeks.kueue.x-k8s.io"},
    # Only Jobs, so that no other pod of the cluster depends on Kueue's webhooks.
    "integrations": {"frameworks": ["batch/job"]},
    # Quota is not nodes. A run that gets only some of its pods gives them back, before timeouts.start would fail it.
    "waitForPodsReady": {"timeout": f"{READY_SECONDS // 60}m"},
}


def pause_seconds(config: Config) -> int:
    """Before a run that got only some nodes tries again, if it has another zone to go to; otherwise 0.

    Its first new pod would land on a node that is left over, and so keep the others in the sold-out zone.
    """
    return max((pool.idle_seconds for pool in config.cluster.all_pools.values() if pool.further_zones), default=0)


def configuration(config: Config) -> Manifest:
    # While Kueue is down, no Job can be made or changed in the namespaces that it watches.
    watched = MANAGED_BY if owns_namespace(config) else {"kubernetes.io/metadata.name": config.cluster.namespace}
    result: Manifest = CONFIGURATION | {"managedJobsNamespaceSelector": {"matchLabels": dict(watched)}}
    if pause := pause_seconds(config):
        backoff = {"backoffBaseSeconds": pause, "backoffMaxSeconds": pause}
        result["waitForPodsReady"] = result["waitForPodsReady"] | {"requeuingStrategy": backoff}
    return result


def chart_values(config: Config) -> Manifest:
    manager = {
        "image": {"repository": versions.KUEUE_IMAGE, "tag": f"v{versions.KUEUE}", "pullPolicy": "IfNotPresent"},
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    }
    return {
        "controllerManager": {"manager": manager, "nodeSelector": {GROUP_LABEL: "system"}},
        "managerConfig": {"controllerManagerConfigYaml": json.dumps(configuration(config), indent=2)},
    }


def _cluster_wide(platform: PlatformInfo, *parts: str) -> str:
    return "-".join([f"tfeks-{platform.namespace[:40]}{platform.suffix}", *parts])


def _nominal(resource: str, amount: int | None) -> str:
    """As Kueue writes it back. Pulumi would take another spelling for a change. None is more than any cluster has."""
    if resource == "cpu":
        quantity = format_millicores(10**9 if amount is None else amount)
    elif resource in ("memory", DISK) or resource.startswith("hugepages-"):
        quantity = format_size(1000 * 2**40 if amount is None else amount)
    else:
        quantity = str(10**6 if amount is None else amount)
    return re.sub(r"000k$", "M", re.sub(r"000$", "k", quantity))


def local_queue(spec: RunSpec) -> str | None:
    platform, label = spec.platform, spec.placement.label
    if platform.queue and platform.owns_queue and label in platform.pools:
        return f"{platform.queue}-{label}"
    return platform.queue


def queue_objects(config: Config) -> list[Manifest]:
    """A named pool has a queue of its own, so that a run that waits for one pool holds up no other."""
    platform = config.run.platform
    if not platform.queue or not platform.owns_queue:
        return []
    objects = [
        manifest(API, "WorkloadPriorityClass", _cluster_wide(platform, priority), None, value=value)
        for priority, value in _PRIORITIES.items()
    ]
    shared = quotas(platform)
    for pool in platform.pools:
        objects += _queue(platform, f"{platform.queue}-{pool}", _cluster_wide(platform, pool), {pool: shared.pop(pool)})
    return objects + _queue(platform, platform.queue, _cluster_wide(platform), shared)


def _queue(platform: PlatformInfo, local: str, name: str, by_label: dict[str, dict[str, int]]) -> list[Manifest]:
    # Kueue never admits a Job that asks for anything else, and all later Jobs would wait behind it.
    flavors, shares, covered = [], [], [*needs.USUAL, *platform.resources]
    for group, quota in by_label.items():
        nodes = {} if group == "existing" else {"nodeLabels": {GROUP_LABEL: group}}
        flavors.append(manifest(API, "ResourceFlavor", _cluster_wide(platform, group), None, spec=nodes))
        resources = [{"name": each, "nominalQuota": _nominal(each, quota.get(each))} for each in covered]
        shares.append({"name": _cluster_wide(platform, group), "resources": resources})
    spec = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": platform.namespace}},
        "queueingStrategy": "StrictFIFO",  # or small runs could keep a large one waiting for ever
        "resourceGroups": [{"coveredResources": covered, "flavors": shares}],
    }
    entrance = manifest(API, "LocalQueue", local, platform.namespace, spec={"clusterQueue": name})
    return [*flavors, manifest(API, "ClusterQueue", name, None, spec=spec), entrance]


def job_labels(spec: RunSpec) -> dict[str, str]:
    """Kueue's webhook suspends the Job. If the manifest did, Pulumi would take Kueue's resuming it for drift."""
    name = local_queue(spec)
    if not name:
        return {}
    # Each time that a Job is resumed its own deadline starts anew. Kueue adds the times up.
    seconds = spec.placement.deadline_seconds + _AFTER_DEADLINE_SECONDS
    labels = {QUEUE_LABEL: name, TIME_LABEL: str(seconds)}
    priority = spec.training.priority
    return labels | ({PRIORITY_LABEL: _cluster_wide(spec.platform, priority)} if priority in _PRIORITIES else {})
