"""Which nodes the runs use, how many, and for how long at most."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..catalog.instances import GPU, Instance, instances
from . import limits, needs
from .platform import DEFAULT_POOL, GpuNodes, PlatformInfo, SystemNodes
from .run import TrainingSpec
from .serving import ServingSpec

# Roughly what a GPU node needs to boot and pull the image. A shorter deadline buys no training.
STARTUP_SECONDS = 10 * 60
# Kept free on the system nodes for CoreDNS, the autoscaler, the storage drivers and TensorBoard.
_ADDON_MILLICORES, _ADDON_MIB = 700, 2048
_ADDONS = {"cpu": _ADDON_MILLICORES, "memory": _ADDON_MIB * 2**20}
_QUOTA_KEYS = {"cpu": "cpu", "memory": "memory", "gpus": GPU}
_METRICS_MILLICORES, _METRICS_MIB, _ADDON_PODS = 200, 400, 10


@dataclass(frozen=True)
class Placement:
    """None stands for what the catalog does not know."""

    group: str  # "gpu" for any pool, "system" or "existing"
    label: str  # of those nodes: the pool's name, or else `group`
    one_zone: bool  # the pool has several zones, and a run's pods must share one
    pods_per_node: int | None  # that fit one of the pool
    sharing: int | None  # pods that are sure to share one: the figure for costs
    nodes: int | None  # of the pool, at once, for all trials
    most_nodes: int | None  # that any number of such trials could have
    usd_per_node_hour: float | None  # the dearest of the group's types, on demand
    waits_for_nodes: bool  # single-pod trials with no queue, which the scheduler starts as nodes become free
    rounds: int  # of trials that run at once, in a queue
    budget_seconds: int | None
    deadline_seconds: int  # the Jobs' activeDeadlineSeconds


def _fitting(pod: Mapping[str, int], room: Mapping[str, int]) -> list[int]:
    """How many such pods each resource of `room` allows."""
    return [room[name] // asked for name, asked in pod.items() if name in room]


def _free(shape: Instance, taken: Mapping[str, int]) -> dict[str, int]:
    return {name: max(amount - taken.get(name, 0), 0) for name, amount in shape.offers.items()}


def pods_per_node(pod: Counter[str], shape: Instance, taken: Mapping[str, int] | None = None) -> int:
    return min(shape.free_pods, *_fitting(pod, _free(shape, taken or {})))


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
    pod = needs.of_pod(training, platform.pool(training.pool))
    limited = {name: limit for name, limit in platform.quota if limit is not None and platform.queue}
    return {name: limit // asked for name, limit in limited.items() if (asked := pod[_QUOTA_KEYS[name]])}


def quotas(platform: PlatformInfo) -> dict[str, dict[str, int]]:
    """The queue's resources for each label of nodes. What is missing has no limit."""

    def held(shapes: Sequence[Instance | None], nodes: int, taken: Mapping[str, int]) -> dict[str, int]:
        rooms = [_free(shape, taken) for shape in shapes if shape]
        return {name: nodes * min(room[name] for room in rooms) for name in (rooms[0] if rooms else ())}

    given = {_QUOTA_KEYS[name]: limit for name, limit in platform.quota if limit is not None}
    if platform.existing:
        return {"existing": given}
    return {
        **{name: held(pool.shapes, pool.max_size, {}) | given for name, pool in platform.all_pools.items()},
        "system": held([platform.system_nodes.shape], platform.system_nodes.count, _ADDONS),
    }


def place(training: TrainingSpec, platform: PlatformInfo) -> Placement:
    workers, rounds = training.worker.replicas, 1
    waits_for_nodes = bool(training.sweep) and workers == 1 and not platform.queue
    group, pool = _group(platform, training), platform.pool(training.pool)
    one_zone = group == "gpu" and workers > 1 and bool(pool.further_zones)
    shapes, pod = pool.shapes, needs.of_pod(training, pool)
    per_node = min((pods_per_node(pod, shape) for shape in shapes if shape), default=None)
    sharing = 1 if per_node and needs.may_be_alone(training) else per_node
    nodes = most = price = None
    if group == "gpu":
        prices = [shape.usd_per_hour for shape in shapes if shape and shape.usd_per_hour]
        price = max(prices) if len(prices) == len(shapes) else None
        if sharing:
            # The queue only adds amounts up, so it may admit more pods than `maxSize` nodes hold.
            admitted = min(_fitting(pod, quotas(platform).get(training.pool, {})), default=0)

            def nodes_for(trials: int) -> int:
                at_once = max(min(trials, admitted // workers), 1) if platform.queue else trials
                needed = math.ceil(at_once * workers / sharing)
                if one_zone:  # each zone may have a node that is partly filled
                    needed = min(needed + len(pool.further_zones), at_once * math.ceil(workers / sharing))
                return min(needed, pool.most_nodes)

            nodes, most = nodes_for(training.trials), nodes_for(limits.TRIALS)
            if platform.queue and training.trials:
                rounds = math.ceil(training.trials / max(min(admitted, sharing * pool.max_size) // workers, 1))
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
        budget = (math.floor(training.budget_usd / (nodes * price) * 3600) - pool.idle_seconds) // shares
        deadline = min(deadline, budget)
    label = training.pool if group == "gpu" else group
    sizes = per_node, sharing, nodes, most
    return Placement(group, label, one_zone, *sizes, price, waits_for_nodes, rounds, budget, deadline)


def _group(platform: PlatformInfo, training: TrainingSpec) -> str:
    if platform.existing:
        return "existing"
    gpu, system = instances().get(platform.gpu_nodes.instance_type), platform.system_nodes.shape
    if training.worker.gpus or training.pool != DEFAULT_POOL or not (gpu and gpu.gpus and system):
        return "gpu"
    # CPU-only pods stay off GPU nodes when the nodes that bill anyway can hold a whole run.
    room = platform.system_nodes.count * pods_per_node(needs.of_pod(training, GpuNodes()), system, _ADDONS)
    needed = training.worker.replicas * (training.trials if training.worker.replicas > 1 and not platform.queue else 1)
    return "system" if room >= needed else "gpu"
