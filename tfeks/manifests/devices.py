"""The device plugins, which offer a node's GPUs and EFA devices to pods."""

from collections.abc import Sequence

from ..catalog import versions
from ..config.platform import PlatformSpec
from .addons import NAMESPACE, accelerator, pods_of
from .common import GPU_TOLERATION, GROUP_LABEL, SKIP_AWAIT, Manifest, annotated, manifest

_SOCKETS = {"sockets": "/var/lib/kubelet/device-plugins"}


def plugins(platform: PlatformSpec) -> list[Manifest]:
    """Each would crash on a node without its devices."""
    pools, made = platform.cluster.all_pools, []
    with_efa = [name for name, pool in pools.items() if pool.efa]
    if with_gpus := [name for name, pool in pools.items() if accelerator(pool)]:
        container = {
            "image": versions.DEVICE_PLUGIN_IMAGE,
            # Otherwise it gives every GPU container all the EFA devices, which the other plugin hands out.
            **({"env": [{"name": "MOFED_ENABLED", "value": "false"}]} if with_efa else {}),
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        made.append(_plugin("nvidia-device-plugin", with_gpus, container, _SOCKETS))
    if with_efa:  # with the rights that AWS's own chart gives it
        container = {"image": versions.efa_plugin_image(str(platform.region)), "securityContext": {"privileged": True}}
        folders = _SOCKETS | {"devices": "/dev/infiniband"}
        made.append(_plugin("efa-device-plugin", with_efa, container, folders, hostNetwork=True))
    return made


def _plugin(name: str, pools: Sequence[str], container: Manifest, folders: dict[str, str], **rest: object) -> Manifest:
    terms = [{"matchExpressions": [{"key": GROUP_LABEL, "operator": "In", "values": list(pools)}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    shared = {
        "name": name,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in folders.items()],
    }
    pod = {
        "automountServiceAccountToken": False,
        "priorityClassName": "system-node-critical",
        **({"affinity": affinity} if pools[1:] else {"nodeSelector": {GROUP_LABEL: pools[0]}}),
        "tolerations": [dict(GPU_TOLERATION)],
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [shared | container],
        "volumes": [{"name": volume, "hostPath": {"path": path}} for volume, path in folders.items()],
        **rest,
    }
    # A pool usually has no node, so Pulumi must not wait for a ready pod.
    return annotated(manifest("apps/v1", "DaemonSet", name, NAMESPACE, spec=pods_of(name, pod)), SKIP_AWAIT)
