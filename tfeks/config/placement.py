"""Which nodes the runs use, how many, and for how long at most."""

import math
from dataclasses import dataclass

from ..agent.volume.spending import IDLE_SECONDS as IDLE_SECONDS
from ..catalog.instances import Instance, instances
from . import limits
from .platform import DEFAULT_POOL, PlatformInfo, SystemNodes
from .run import TrainingSpec
from .serving import ServingSpec

# Roughly what a GPU node needs to boot and pull the image. A shorter deadline buys no training.
STARTUP_SECONDS = 10 * 60
# Kept free on the system nodes for CoreDNS, the autoscaler, the storage drivers and TensorBoard.
_ADDON_MILLICORES, _ADDON_MIB = 700, 2048
_METRICS_MILLICORES, _METRICS_MIB, _ADDON_PODS = 200, 400, 10


@dataclass(frozen=True)
class Placement:
    """None stands for what the catalog does not know."""

    group: str  # "gpu" for any pool, "system" or "existing"
    label: str  # of those nodes: the pool's name, or else `group`
    one_zone: bool  # the pool has several zones, and a run's pods must share one
    pods_per_node: int | None  # of the pool
    nodes: int | None  # of the pool, at once, for all trials
    most_nodes: int | None  # that any number of such trials could have
    usd_per_node_hour: float | None  # the dearest of the group's types, on demand
    waits_for_nodes: bool  # single-pod trials with no queue, which the scheduler starts as nodes become free
    rounds: int  # of trials that run at once, in a queue
    budget_seconds: int | None
    deadline_seconds: int  # the Jobs' activeDeadlineSeconds


def pod_requests(training: TrainingSpec) -> tuple[int, int]:
    """Millicores and bytes."""
    requests = [resources.requests for resources in training.containers.values()]
    return sum(r.cpu for r in requests), sum(r.memory for r in requests)


def pods_per_node(training: TrainingSpec, instance: Instance, millicores: int = 0, mib: int = 0) -> int:
    cpu, memory = pod_requests(training)
    bounds = [
        instance.free_pods,
        (instance.free_millicores - millicores) // cpu,
        (instance.free_mib - mib) * 2**20 // memory,
    ]
    if training.worker.gpus:
        bounds.append(instance.gpus // training.worker.gpus)
    return max(min(bounds), 0)


def room_for_servers(serving: ServingSpec, nodes: SystemNodes) -> tuple[int, int] | None:
    """How many replicas fit the system node that has the add-ons and metrics-server, and how many each other one."""
    shape, asked = instances().get(nodes.instance_type), serving.resources.requests
    if shape is None:
        return None

    def room(millicores: int, mib: int, pods: int) -> int:
        cpu, memory = (shape.free_millicores - millicores) // asked.cpu, (shape.free_mib - mib) * 2**20 // asked.memory
        return max(min(cpu, memory, shape.free_pods - pods), 0)

    return room(_ADDON_MILLICORES + _METRICS_MILLICORES, _ADDON_MIB + _METRICS_MIB, _ADDON_PODS), room(0, 0, 0)


def pods_in_quota(training: TrainingSpec, platform: PlatformInfo) -> dict[str, int]:
    """How many pods each key of `queue.quota` that is set allows."""
    asked = dict(zip(("cpu", "memory", "gpus"), (*pod_requests(training), training.worker.gpus), strict=True))
    limited = {name: limit for name, limit in platform.quota if limit is not None and platform.queue}
    return {name: limit // asked[name] for name, limit in limited.items() if asked[name]}


def quotas(platform: PlatformInfo) -> dict[str, dict[str, int]]:
    """The queue's `gpus`, `cpu` and `memory` for each label of nodes. What is missing has no limit."""

    def held(names: tuple[str, ...], nodes: int, millicores: int = 0, mib: int = 0) -> dict[str, int]:
        shapes = [instances()[name] for name in names if name in instances()]
        if not shapes:
            return {}
        return {
            "gpus": nodes * min(shape.gpus for shape in shapes),
            "cpu": nodes * max(min(shape.free_millicores for shape in shapes) - millicores, 0),
            "memory": nodes * max(min(shape.free_mib for shape in shapes) - mib, 0) * 2**20,
        }

    given = {name: limit for name, limit in platform.quota if limit is not None}
    if platform.existing:
        return {"existing": given}
    system = platform.system_nodes
    return {
        **{name: held(pool.instance_types, pool.max_size) | given for name, pool in platform.all_pools.items()},
        "system": held((system.instance_type,), system.count, _ADDON_MILLICORES, _ADDON_MIB),
    }


def place(training: TrainingSpec, platform: PlatformInfo) -> Placement:
    workers, rounds = training.worker.replicas, 1
    waits_for_nodes = bool(training.sweep) and workers == 1 and not platform.queue
    group, pool = _group(platform, training), platform.pool(training.pool)
    one_zone = group == "gpu" and workers > 1 and bool(pool.further_zones)
    shapes = [instances().get(name) for name in pool.instance_types]
    per_node = min((pods_per_node(training, shape) for shape in shapes if shape), default=None)
    nodes = most = price = None
    if group == "gpu":
        prices = [shape.usd_per_hour for shape in shapes if shape and shape.usd_per_hour]
        price = max(prices) if len(prices) == len(shapes) else None
        if per_node:
            held = min([per_node * pool.max_size, *pods_in_quota(training, platform).values()])

            def nodes_for(trials: int) -> tuple[int, int]:
                at_once = max(min(trials, held // workers), 1) if platform.queue else trials
                needed = math.ceil(at_once * workers / per_node)
                if one_zone:  # each zone may have a node that is partly filled
                    needed = min(needed + len(pool.further_zones), at_once * math.ceil(workers / per_node))
                return min(needed, pool.most_nodes), at_once

            (nodes, at_once), (most, _) = nodes_for(training.trials), nodes_for(limits.TRIALS)
            rounds = math.ceil(training.trials / at_once) if platform.queue and training.trials else 1
    elif group == "system":
        nodes = 0

    deadline = training.timeouts.total
    if waits_for_nodes:
        # Pending time counts against a Job's deadline, so it allows for the longest possible queue.
        # The actual queue would change every Job when a value is added. Each pod has its own deadline.
        deadline = min((deadline + training.timeouts.start) * limits.TRIALS, 2**31 - 1)
    budget = None
    if training.budget_usd and price and nodes:
        # What a pruned trial leaves goes to the others, so there are no shares. Their launchers keep the account.
        shares = 1 if training.prunes else rounds
        budget = (math.floor(training.budget_usd / (nodes * price) * 3600) - IDLE_SECONDS) // shares
        deadline = min(deadline, budget)
    label = training.pool if group == "gpu" else group
    return Placement(group, label, one_zone, per_node, nodes, most, price, waits_for_nodes, rounds, budget, deadline)


def _group(platform: PlatformInfo, training: TrainingSpec) -> str:
    if platform.existing:
        return "existing"
    gpu, system = (instances().get(nodes.instance_type) for nodes in (platform.gpu_nodes, platform.system_nodes))
    if training.worker.gpus or training.pool != DEFAULT_POOL or not (gpu and gpu.gpus and system):
        return "gpu"
    # CPU-only pods stay off GPU nodes when the nodes that bill anyway can hold a whole run.
    room = platform.system_nodes.count * pods_per_node(training, system, _ADDON_MILLICORES, _ADDON_MIB)
    needed = training.worker.replicas * (training.trials if training.worker.replicas > 1 and not platform.queue else 1)
    return "system" if room >= needed else "gpu"
