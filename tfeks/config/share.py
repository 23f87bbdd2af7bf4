"""A worker's CPU and memory where the user has set none: the part of a node that goes with its GPUs.

No pod asks for more than its part of a node or of the quota. So as many fit as with the fixed defaults, which
placement.py counts with.
"""

from ..catalog.instances import GPU
from . import needs
from .placement import quotas
from .platform import PlatformInfo
from .run import TrainingSpec, WorkerResources

# The unit that amounts are rounded down to, and the least that is spared.
_RESOURCES = {"cpu": (1000, 1000), "memory": (2**30, 2 * 2**30)}


def worker_resources(training: TrainingSpec, platform: PlatformInfo, *, spare: bool = True) -> WorkerResources:
    """`spare` leaves a tenth of each node: what is free is an estimate, and users add DaemonSets of their own."""
    written, gpus = training.worker.resources, training.worker.gpus
    types = platform.pool(training.pool).shapes
    shapes = [shape for shape in types if shape and shape.gpus]
    if platform.existing or not gpus or len(shapes) < len(types):
        return written.filled()
    requests, limits = {}, {}
    for name, (unit, least_spare) in _RESOURCES.items():
        sidecars, nodes = needs.of_sidecars(training)[name], [(shape.offers[name], shape.gpus) for shape in shapes]
        whole = min(free * gpus // of_node for free, of_node in nodes)
        safe = min((free - max(free // 10, least_spare)) * gpus // of_node for free, of_node in nodes)
        request = min(safe if spare else whole, _part_of_quota(training, platform, name, sidecars))
        limit = whole if name == "cpu" else safe  # a node that runs short of memory evicts pods
        requests[name], limits[name] = ((amount - sidecars) // unit * unit for amount in (request, limit))
    return written.filled(requests, limits)


def _part_of_quota(training: TrainingSpec, platform: PlatformInfo, name: str, sidecars: int) -> int:
    """0 where any larger request could keep another pod out of the queue."""
    quota = quotas(platform).get(training.pool)
    if not quota or (platform.queue and not platform.owns_queue):
        return 0
    for_each_gpu = quota[name] // max(quota[GPU], 1)
    is_scarce = for_each_gpu < getattr(WorkerResources().requests, name) + sidecars
    return 0 if is_scarce else for_each_gpu * training.worker.gpus
