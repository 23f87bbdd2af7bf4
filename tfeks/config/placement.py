"""Which nodes the runs use, how many, and for how long at most."""

import math
from dataclasses import dataclass

from ..catalog.instances import Instance, instances
from . import limits
from .platform import PlatformInfo
from .run import Training

# A node bills while it boots and drains, and for the 10 idle minutes that cluster-autoscaler waits.
IDLE_SECONDS = 15 * 60
# Roughly what a GPU node needs to boot and pull the image. A shorter deadline buys no training.
STARTUP_SECONDS = 10 * 60
# Kept free on the system nodes for CoreDNS, the autoscaler, the storage drivers and TensorBoard.
_ADDON_MILLICORES, _ADDON_MIB = 700, 2048


@dataclass(frozen=True)
class Placement:
    """None stands for what the catalog does not know."""

    group: str  # "gpu", "system" or "existing"
    pods_per_node: int | None  # of the GPU group
    nodes: int | None  # of the GPU group, at once, for all trials
    usd_per_node_hour: float | None  # the dearest of the group's types, on demand
    queued: bool  # single-pod trials, which may wait for each other
    budget_seconds: int | None
    deadline_seconds: int  # the Jobs' activeDeadlineSeconds


def pod_requests(training: Training) -> tuple[int, int]:
    """Millicores and bytes."""
    requests = [resources.requests for resources in training.containers.values()]
    return sum(r.cpu for r in requests), sum(r.memory for r in requests)


def pods_per_node(training: Training, instance: Instance, millicores: int = 0, mib: int = 0) -> int:
    cpu, memory = pod_requests(training)
    bounds = [
        instance.free_pods,
        (instance.free_millicores - millicores) // cpu,
        (instance.free_mib - mib) * 2**20 // memory,
    ]
    if training.worker.gpus:
        bounds.append(instance.gpus // training.worker.gpus)
    return max(min(bounds), 0)


def place(training: Training, platform: PlatformInfo) -> Placement:
    queued = bool(training.sweep) and training.worker.replicas == 1
    group = _group(platform, training)
    shapes = [instances().get(name) for name in platform.gpu_nodes.instance_types]
    per_node = min((pods_per_node(training, shape) for shape in shapes if shape), default=None)
    nodes = price = None
    if group == "gpu":
        prices = [shape.usd_per_hour for shape in shapes if shape and shape.usd_per_hour]
        price = max(prices) if len(prices) == len(shapes) else None
        if per_node:
            pods = training.trials * training.worker.replicas
            nodes = min(math.ceil(pods / per_node), platform.gpu_nodes.max_size)
    elif group == "system":
        nodes = 0

    deadline = training.timeouts.total
    if queued:
        # Pending time counts against a Job's deadline, so it allows for the longest possible queue.
        # The actual queue would change every Job when a value is added. Each pod has its own deadline.
        deadline = min((deadline + training.timeouts.start) * limits.TRIALS, 2**31 - 1)
    budget = None
    if training.budget_usd and price and nodes:
        budget = math.floor(training.budget_usd / (nodes * price) * 3600) - IDLE_SECONDS
        deadline = min(deadline, budget)
    return Placement(group, per_node, nodes, price, queued, budget, deadline)


def _group(platform: PlatformInfo, training: Training) -> str:
    if platform.existing:
        return "existing"
    gpu, system = (instances().get(nodes.instance_type) for nodes in (platform.gpu_nodes, platform.system_nodes))
    if training.worker.gpus or not (gpu and gpu.gpus and system):
        return "gpu"
    # CPU-only pods stay off GPU nodes when the nodes that bill anyway can hold a whole run.
    room = platform.system_nodes.count * pods_per_node(training, system, _ADDON_MILLICORES, _ADDON_MIB)
    needed = training.worker.replicas * (training.trials if training.worker.replicas > 1 else 1)
    return "system" if room >= needed else "gpu"
