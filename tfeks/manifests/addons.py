"""The objects that only the stack's own cluster needs: scaling, volumes and the preview role's RBAC."""

import json
import re
from collections.abc import Mapping, Sequence

from ..catalog import versions
from ..catalog.instances import instances
from ..config import Config
from ..config.disks import CACHE_BYTES, cache_bytes
from ..config.platform import GpuNodes, PlatformSpec
from ..config.values import format_size
from . import queue, volumes
from .common import (
    GROUP_LABEL,
    RBAC,
    USER,
    Manifest,
    grant,
    manifest,
    restricted_container,
    rule,
)

NAMESPACE = "kube-system"
AUTOSCALER = "cluster-autoscaler"
PREVIEW_GROUP = "tfeks-preview"


def accelerator(nodes: GpuNodes) -> str | None:
    """A pool's GPU as a label value, or None for a CPU type."""
    name = nodes.instance_type
    if shape := instances().get(name):
        return re.sub(r"\W+", "-", f"nvidia {shape.gpu_model}").lower() if shape.gpus else None
    return "nvidia" if re.match(r"(?:gr?|p)[0-9]", name) else None


def has_fallbacks(platform: PlatformSpec) -> bool:
    return any(pool.further_zones or pool.on_demand_fallback for pool in platform.cluster.all_pools.values())


def autoscaler_priorities(patterns: Sequence[str]) -> Manifest:
    """`patterns` match Auto Scaling groups' names, first choice first. A sold-out one is skipped for a while."""
    ranked = enumerate([".*", *reversed(patterns)], start=1)  # a group that matches nothing would never grow
    text = "".join(f"{priority}: {json.dumps([pattern])}\n" for priority, pattern in ranked)
    return manifest("v1", "ConfigMap", f"{AUTOSCALER}-priority-expander", NAMESPACE, data={"priorities": text})


def _sold_out_options(config: Config) -> list[str]:
    """So that a run which the queue tries again finds the sold-out zone empty, and still skipped."""
    if not (pause := queue.pause_seconds(config)):
        return []
    skipped = [
        f"--{bound}-node-group-backoff-duration={queue.READY_SECONDS + pause + 300}s" for bound in ("initial", "max")
    ]
    return ["--scale-down-delay-type-local", *skipped]


def autoscaler(config: Config, cluster_name: str) -> Manifest:
    platform = config.platform
    container = {
        "name": AUTOSCALER,
        "image": versions.KUBERNETES[platform.cluster.version].autoscaler_image,
        "command": [
            "./cluster-autoscaler",
            "--cloud-provider=aws",
            # EKS puts both tags on every managed group.
            "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,"
            f"k8s.io/cluster-autoscaler/{cluster_name}",
            "--skip-nodes-with-local-storage=false",  # else a pod with an emptyDir blocks scale-down
            *(["--expander=priority,least-waste"] if has_fallbacks(platform) else []),
            *_sold_out_options(config),
        ],
        "env": [{"name": "AWS_REGION", "value": platform.region}],  # pods cannot ask the instance metadata
        "livenessProbe": {"httpGet": {"path": "/health-check", "port": 8085}, "initialDelaySeconds": 60},
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": restricted_container(),
    }
    pod = {
        "serviceAccountName": AUTOSCALER,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {GROUP_LABEL: "system"},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "fsGroup": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
    }
    return manifest("apps/v1", "Deployment", AUTOSCALER, NAMESPACE, spec={"replicas": 1, **pods_of(AUTOSCALER, pod)})


def autoscaler_access() -> list[Manifest]:
    read = "get list watch"
    everywhere = [
        rule("", "namespaces nodes pods podtemplates services replicationcontrollers", read),
        rule("", "configmaps persistentvolumes persistentvolumeclaims", read),
        rule("apps", "daemonsets deployments replicasets statefulsets", read),
        rule("batch", "jobs cronjobs", read),
        rule("policy", "poddisruptionbudgets", read),
        rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", read),
        rule("resource.k8s.io", "deviceclasses resourceclaims resourceslices", read),
        rule("autoscaling.x-k8s.io", "capacitybuffers capacityquotas provisioningrequests", read),
        rule("", "nodes pods/status", "update"),
        rule("", "pods/eviction", "create"),
        rule("", "events", "create patch"),
    ]
    at_home = [
        rule("", "configmaps", "create"),
        rule("", "configmaps", "update delete") | {"resourceNames": [f"{AUTOSCALER}-status"]},
        rule("coordination.k8s.io", "leases", "create"),
        rule("coordination.k8s.io", "leases", "get update") | {"resourceNames": [AUTOSCALER]},
    ]
    account = {"kind": "ServiceAccount", "name": AUTOSCALER, "namespace": NAMESPACE}
    return [
        manifest("v1", "ServiceAccount", AUTOSCALER, NAMESPACE),
        *grant(AUTOSCALER, None, everywhere, account),
        *grant(AUTOSCALER, NAMESPACE, at_home, account),
    ]


def preview_access() -> list[Manifest]:
    """Narrower than EKS's view policy: no pod logs, Secrets or ConfigMaps."""
    rules = [
        rule("", "namespaces serviceaccounts services resourcequotas limitranges", "get"),
        rule("", "persistentvolumes persistentvolumeclaims", "get"),
        rule("apps", "daemonsets deployments", "get"),
        rule("autoscaling", "horizontalpodautoscalers", "get"),
        rule("batch", "jobs", "get list"),
        rule("networking.k8s.io", "ingresses networkpolicies", "get"),
    ]
    return grant(PREVIEW_GROUP, None, rules, {"apiGroup": RBAC, "kind": "Group", "name": PREVIEW_GROUP})


def persistent_volumes(config: Config, efs_handle: object, bucket_regions: Mapping[str, str]) -> dict[str, Manifest]:
    """By the name of their claim. `efs_handle` stands for `FILE-SYSTEM::ACCESS-POINT`, and is only passed on."""
    efs = {
        # By default NFS caches "no such file" for up to a minute, which hides a new run from other nodes.
        "mountOptions": ["lookupcache=positive"],
        "csi": {"driver": "efs.csi.aws.com", "volumeHandle": efs_handle},
    }
    sources: dict[str, Manifest] = {config.run.platform.claim: efs}
    for name, url in config.storage.datasets.items():
        claim, (bucket, prefix) = volumes.dataset_claim_name(name, url), split_url(url)
        options = ["read-only", "allow-other", f"uid={USER}", f"gid={USER}", "metadata-ttl indefinite"]
        options.append(f"max-cache-size {cache_bytes(config.run.platform) >> 20}")
        if prefix:
            options.append(f"prefix {prefix}")
        if bucket_regions[bucket] != config.region:
            options.append(f"region {bucket_regions[bucket]}")  # Mountpoint does not follow S3's redirect
        # Unlike the options, these can never change.
        attributes = {"bucketName": bucket, "cache": "emptyDir", "cacheEmptyDirSizeLimit": format_size(CACHE_BYTES)}
        sources[claim] = {
            "mountOptions": options,
            "csi": {"driver": "s3.csi.aws.com", "volumeHandle": claim, "volumeAttributes": attributes},
        }
    return {item["metadata"]["name"]: _volume(item, sources) for item in volumes.claims(config)}


def split_url(url: str) -> tuple[str, str]:
    """A dataset's bucket and prefix. The prefix is empty or ends in a slash, so `train` excludes `train-secret`."""
    bucket, _, prefix = f"{url}/".removeprefix("s3://").partition("/")
    return bucket, prefix


def _volume(claim: Manifest, sources: dict[str, Manifest]) -> Manifest:
    name, wanted = claim["metadata"]["name"], claim["spec"]
    spec = {
        "accessModes": wanted["accessModes"],
        "capacity": wanted["resources"]["requests"],
        "claimRef": {"namespace": claim["metadata"]["namespace"], "name": name},
        "persistentVolumeReclaimPolicy": "Retain",
        **sources[name],
    }
    return manifest("v1", "PersistentVolume", wanted["volumeName"], None, spec=spec)


def pods_of(name: str, pod: Manifest) -> Manifest:
    labels = {"app.kubernetes.io/name": name}
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": dict(labels)}, "spec": pod}}
