"""Instance types and their on-demand Linux prices. prices.json has the date and the region of the prices."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

INSTANCES_FILE = Path(__file__).with_name("instances.csv")
PRICES_FILE = Path(__file__).with_name("prices.json")
# The services in prices.json. Extended support is charged on top of EKS itself.
EKS, EXTENDED_SUPPORT, NAT_GATEWAY = "eks", "eks-extended-support", "nat-gateway"
# What nodes offer, by Kubernetes' names.
GPU, EFA, DISK, HUGE_PAGES = "nvidia.com/gpu", "vpc.amazonaws.com/efa", "ephemeral-storage", "hugepages-2Mi"

# Allowances for the kernel and for the DaemonSets on every node: estimates, not measured on EKS.
_KERNEL_SHARE = 0.05
USABLE_DISK = 0.85  # the kubelet evicts pods from a fuller one
_DAEMON_MILLICORES = 250
_DAEMON_MIB = 384
_DAEMON_PODS = 6
_EFA_HUGE_PAGES_MIB = 5128 * 2  # which the driver sets aside


@dataclass(frozen=True)
class Instance:
    name: str
    vcpus: int
    memory_mib: int
    gpus: int
    gpu_model: str
    eni_max_pods: int
    nvme_gb: int
    efa: int  # devices
    usd_per_hour: float | None  # None: unknown
    # Of a node, as its group sets it up.
    disk_bytes: int = 0  # for images and scratch space
    uses_efa: bool = False

    @property
    def _max_pods(self) -> int:
        return min(self.eni_max_pods, 110 if self.vcpus < 30 else 250)

    @property
    def free_pods(self) -> int:
        return max(self._max_pods - _DAEMON_PODS, 0)

    @property
    def free_millicores(self) -> int:
        """CPU left for pods after EKS's per-core reservation and the DaemonSets."""
        first_cores = (60, 10, 5, 5)
        reserved = sum(first_cores[: self.vcpus]) + 2.5 * max(self.vcpus - len(first_cores), 0)
        return int(self.vcpus * 1000 - reserved) - _DAEMON_MILLICORES

    @property
    def free_mib(self) -> int:
        """Memory left for pods after EKS's per-pod reservation, its eviction margin and the DaemonSets."""
        reserved = 255 + 11 * self._max_pods + 100
        return int(self.memory_mib * (1 - _KERNEL_SHARE)) - reserved - _DAEMON_MIB - self.uses_efa * _EFA_HUGE_PAGES_MIB

    @property
    def offers(self) -> dict[str, int]:
        """To pods. CPU is in millicores."""
        efa = {EFA: self.efa, HUGE_PAGES: _EFA_HUGE_PAGES_MIB * 2**20} if self.uses_efa else {}
        disk = int(self.disk_bytes * USABLE_DISK) >> 30 << 30
        return {"cpu": self.free_millicores, "memory": self.free_mib * 2**20, GPU: self.gpus, DISK: disk, **efa}


@cache
def instances() -> dict[str, Instance]:
    with INSTANCES_FILE.open(newline="", encoding="utf-8") as file:
        return {
            row["instance_type"]: Instance(
                name=row["instance_type"],
                vcpus=int(row["vcpus"]),
                memory_mib=int(row["memory_mib"]),
                gpus=int(row["gpus"]),
                gpu_model=row["gpu_model"],
                eni_max_pods=int(row["eni_max_pods"]),
                nvme_gb=int(row["nvme_gb"]),
                efa=int(row["efa"]),
                usd_per_hour=float(row["usd_per_hour"]) if row["usd_per_hour"] else None,
            )
            for row in csv.DictReader(file)
        }


@dataclass(frozen=True)
class Prices:
    """Dollars an hour, by instance type or service. What is missing is unknown."""

    date: str
    region: str
    usd_per_hour: Mapping[str, float]


def prices() -> Prices:
    stored = json.loads(PRICES_FILE.read_text(encoding="utf-8"))
    nodes = {name: shape.usd_per_hour for name, shape in instances().items() if shape.usd_per_hour}
    return Prices(stored["date"], stored["region"], stored["services"] | nodes)
