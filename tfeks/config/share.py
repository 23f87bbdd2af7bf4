"""A worker's CPU and memory where the user has set none: the part of a node that goes with its GPUs.

No pod asks for more than its part of a node or of the quota. So as many fit as with the fixed defaults, which
placement.py counts with.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..catalog.instances import Instance, instances
from . import values
from .placement import quotas
from .platform import PlatformInfo
from .run import TrainingSpec, WorkerResources


class _Resource(NamedTuple):
    parse: Callable[[object], int]
    free: Callable[[Instance], int]
    unit: int  # amounts are rounded down to this
    least_spare: int


_RESOURCES = {
    "cpu": _Resource(values.millicores, lambda shape: shape.free_millicores, 1000, 1000),
    "memory": _Resource(values.size, lambda shape: shape.free_mib * 2**20, 2**30, 2 * 2**30),
}


def worker_resources(training: TrainingSpec, platform: PlatformInfo, *, spare: bool = True) -> WorkerResources:
    """`spare` leaves a tenth of each node: what is free is an estimate, and users add DaemonSets of their own."""
    written, gpus = training.worker.resources, training.worker.gpus
    types = platform.pool(training.pool).instance_types
    shapes = [shape for shape in map(instances().get, types) if shape and shape.gpus]
    if platform.existing or not gpus or len(shapes) < len(types):
        return written.filled()
    requests, limits = {}, {}
    for name, (_, free, unit, least_spare) in _RESOURCES.items():
        try:
            sidecars = _sidecar_requests(training, name)
        except ValueError:  # Kubernetes has more spellings than tfeks
            return written.filled()
        whole = min(free(shape) * gpus // shape.gpus for shape in shapes)
        safe = min((free(shape) - max(free(shape) // 10, least_spare)) * gpus // shape.gpus for shape in shapes)
        request = min(safe if spare else whole, _part_of_quota(training, platform, name, sidecars))
        limit = whole if name == "cpu" else safe  # a node that runs short of memory evicts pods
        requests[name], limits[name] = ((amount - sidecars) // unit * unit for amount in (request, limit))
    return written.filled(requests, limits)


def _sidecar_requests(training: TrainingSpec, name: str) -> int:
    total: int = getattr(training.parameter_server.resources.requests, name) if training.servers else 0
    for container in training.template.get("spec", {}).get("initContainers", ()):
        resources = container.get("resources", {})
        asked = resources.get("limits", {}) | resources.get("requests", {})  # a limit stands for a missing request
        if container.get("restartPolicy") and name in asked:
            total += _RESOURCES[name].parse(asked[name])
    return total


def _part_of_quota(training: TrainingSpec, platform: PlatformInfo, name: str, sidecars: int) -> int:
    """0 where any larger request could keep another pod out of the queue."""
    quota = quotas(platform).get(training.pool)
    if not quota or (platform.queue and not platform.owns_queue):
        return 0
    for_each_gpu = quota[name] // max(quota["gpus"], 1)
    is_scarce = for_each_gpu < getattr(WorkerResources().requests, name) + sidecars
    return 0 if is_scarce else for_each_gpu * training.worker.gpus
