"""What a run's pod takes of a node, with all that its template adds. CPU is in millicores, and sizes in bytes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..catalog.instances import DISK, EFA, GPU, HUGE_PAGES
from . import pod_template, values
from .platform import GpuNodes
from .run import TrainingSpec

USUAL = ("cpu", "memory", GPU, DISK, EFA, HUGE_PAGES, "hugepages-1Gi")  # every queue of a stack covers these
_UNSTATED = {"cpu": 100, "memory": 128 * 2**20}  # the namespace's default for a container


def of_pod(training: TrainingSpec, pool: GpuNodes) -> Counter[str]:
    """As the scheduler counts it: while an init container runs, it needs room beside the sidecars before it."""
    requests = training.worker.resources.filled().requests
    own = Counter({"cpu": requests.cpu, "memory": requests.memory, GPU: training.worker.gpus})
    for container in training.template.get("spec", {}).get("containers", ()):
        own += _asked(container)
    own[EFA] = own[EFA] or efa_devices(training, pool)
    peak, before = Counter[str](), Counter[str]()
    for asked, stays in _init_containers(training):
        peak |= before + asked
        before += asked if stays else Counter()
    return own + of_sidecars(training) | peak


def of_sidecars(training: TrainingSpec) -> Counter[str]:
    server = training.parameter_server.resources.requests
    total = Counter({"cpu": server.cpu, "memory": server.memory} if training.servers else {})
    return sum((asked for asked, stays in _init_containers(training) if stays), total)


def unusual(training: TrainingSpec) -> tuple[str, ...]:
    containers = training.template.get("spec", {}).get("containers", ())
    return tuple(sorted({name for each in containers for name in _stated(each)}.difference(USUAL)))


def disk_limit(training: TrainingSpec) -> int | None:
    """Kubernetes evicts a pod that keeps more than this on the node's disk."""
    containers = training.template.get("spec", {}).get("containers", ())
    limits = [each.get("resources", {}).get("limits", {}).get(DISK) for each in containers]
    return sum(int(values.quantity(each)) for each in limits if each) or None


def uses_efa(training: TrainingSpec, pool: GpuNodes) -> bool:
    """Only NCCL and MPI can."""
    talks = training.worker.replicas > 1 and training.rules.runs_together and not training.servers
    return pool.efa and talks and training.nccl


def efa_devices(training: TrainingSpec, pool: GpuNodes) -> int:
    """A worker's: the part of a node's devices that goes with its GPUs."""
    shapes, gpus = [shape for shape in pool.shapes if shape], training.worker.gpus
    parts = [shape.efa * gpus // shape.gpus if gpus and shape.gpus else shape.efa for shape in shapes]
    return min(parts, default=0) if uses_efa(training, pool) else 0


def may_be_alone(training: TrainingSpec) -> bool:
    """Whether the template could give each pod a node of its own, however much room is left there."""
    spec, labels = training.template.get("spec", {}), training.template.get("metadata", {}).get("labels", {})
    apart = spec.get("affinity", {}).get("podAntiAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    spread = [each for each in spec.get("topologySpreadConstraints", ()) if "ScheduleAnyway" not in str(each)]

    def selects_own_pods(rule: Any) -> bool:
        try:
            wanted = rule["labelSelector"]["matchLabels"].items()
        except (KeyError, TypeError, AttributeError):
            return True
        return all(labels.get(key) == str(value) or pod_template.OWN_KEYS.fullmatch(key) for key, value in wanted)

    rules = [*(apart if isinstance(apart, list) else ()), *spread]
    return any(map(selects_own_pods, rules)) or bool(unusual(training))


def _init_containers(training: TrainingSpec) -> Iterator[tuple[Counter[str], bool]]:
    for container in training.template.get("spec", {}).get("initContainers", ()):
        yield Counter({**_UNSTATED, **_asked(container)}), "restartPolicy" in container


def _stated(container: dict[str, Any]) -> dict[str, str]:
    resources = container.get("resources", {})
    return {**resources.get("limits", {}), **resources.get("requests", {})}  # a limit stands for a missing request


def _asked(container: dict[str, Any]) -> Counter[str]:
    amounts = {name: values.quantity(text) for name, text in _stated(container).items()}
    return Counter({name: int(amount * 1000 if name == "cpu" else amount) for name, amount in amounts.items()})
