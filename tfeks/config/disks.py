"""How a node's disk is shared between the image, the datasets' caches and the copies of `training.data`."""

from ..catalog.instances import DISK
from . import needs
from .models import RunSpec
from .platform import PlatformInfo

CACHE_BYTES = 16 * 2**30  # of all datasets together. CPU-only runs fill it on the system nodes too
_IMAGE_BYTES = 20 * 10**9  # with the packages: an allowance, not measured


def cache_bytes(platform: PlatformInfo) -> int:
    """Of each dataset."""
    disks = [shape.offers[DISK] for pool in platform.all_pools.values() for shape in pool.shapes if shape]
    return min([CACHE_BYTES, *(disk // 4 for disk in disks)]) // max(len(platform.datasets), 1)


def room_for_data(run: RunSpec) -> int | None:
    """Of each pod, when as many share a node as can. None if the nodes are unknown."""
    place, training = run.placement, run.training
    shapes = {"gpu": run.pool.shapes, "system": [run.platform.system_nodes.shape]}.get(place.group, [])
    rooms = [needs.disk_limit(training)]
    for shape in filter(None, shapes):
        sharing = (
            min(place.pods_per_node or 1, training.worker.replicas * training.trials) if place.group == "gpu" else 1
        )
        caches = cache_bytes(run.platform) * len(run.platform.datasets)
        rooms.append((shape.offers[DISK] - _IMAGE_BYTES - caches) // max(sharing, 1))
    return min((room for room in rooms if room is not None), default=None)
