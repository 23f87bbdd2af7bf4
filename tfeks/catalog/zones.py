"""Which zones a stack uses. The order in which AWS lists them never matters."""

import re
from collections.abc import Collection, Mapping, Sequence

_NO_CONTROL_PLANE = ("use1-az3", "usw1-az2", "cac1-az3")


def usable(zone_ids: Mapping[str, str]) -> list[str]:
    """The zones that EKS accepts, given their ids by name. Local and Wavelength Zones have longer names."""
    return sorted(
        name
        for name, zone_id in zone_ids.items()
        if zone_id not in _NO_CONTROL_PLANE and re.fullmatch(r"[a-z]+(?:-[a-z]+)+-[0-9]+[a-z]", name)
    )


def cluster_zones(zones: Sequence[str], pinned: Sequence[str] = ()) -> list[str]:
    """The two zones of the control plane and the system nodes. EKS cannot move a cluster to others."""
    return list(pinned) or sorted(zones)[:2]


def gpu_zone(offering: Collection[str], cluster: Collection[str], pinned: str | None = None) -> str | None:
    """Among the zones `offering` the instance types: the last choice, else one of the cluster's, else any."""
    return min(offering, key=lambda zone: (zone != pinned, zone not in cluster, zone), default=None)


def subnet_ranges(zone: str) -> tuple[str, str]:
    """The private and the public range of a zone. They depend only on its letter, not on other zones."""
    index = ord(zone[-1]) - ord("a")
    return f"10.0.{16 * index}.0/20", f"10.0.{240 + index}.0/24"
