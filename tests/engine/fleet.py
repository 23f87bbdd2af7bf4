"""Many nodes that kwok pretends to run, under the real scheduler and Kueue, with a stand-in for cluster-autoscaler.

All is set up from what the stack would deploy, with a second for each minute.
"""

import json
import math
import re
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import yaml
from kubernetes import client
from kubernetes.utils import parse_quantity

from tests.cluster.harness import extensions
from tests.engine.control_plane import ControlPlane, free_ports
from tests.infra.mocks import Result
from tests.tools import GO, cached, call
from tfeks.agent import layout
from tfeks.catalog.instances import instances
from tfeks.config.values import duration
from tfeks.manifests.common import GPU, RUN_LABEL

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
_HINT = "k8s.io/cluster-autoscaler/node-template/resources/"
_STAGES = ("node/fast/node-initialize", "pod/fast/pod-ready")
# A pod that is deleted first exits as the launcher does. kwok's own would skip that, and the Job would wait for it.
_EXITED = {"name": "worker", "image": "", "imageID": "", "state": {"terminated": {"exitCode": layout.TERMINATED}}}
_ENDING = {
    "pod-stop": ("NotIn", {"statusTemplate": yaml.safe_dump({"phase": "Failed", "containerStatuses": [_EXITED]})}),
    "pod-delete": ("In", {"delete": True}),
}
_SLACK_SECONDS = 15  # on a busy machine the controllers lag, and that is not scaled
_KINDS = ("Namespace", "ServiceAccount", "PersistentVolume", "PersistentVolumeClaim")
_QUEUE = ("ResourceFlavor", "ClusterQueue", "LocalQueue")


def start(cluster: ControlPlane, stack: Result) -> None:
    settings = json.loads(stack.one("kubernetes:Release")["values"]["managerConfig"]["controllerManagerConfigYaml"])
    waiting = settings["waitForPodsReady"]
    backoff = {"backoffBaseSeconds": 60, "backoffMaxSeconds": 3600} | waiting.get("requeuingStrategy", {})
    settings["waitForPodsReady"] = {
        "timeout": f"{duration(waiting['timeout']) // 60}s",
        "requeuingStrategy": {key: seconds // 60 for key, seconds in backoff.items()},
    }
    cluster.start_scheduler()
    stages = [f"--config={path}" for path in _stages().glob("*.yaml")]
    cluster.start("kwok", [extensions.kwok(), f"--kubeconfig={cluster.kubeconfig}", "--manage-all-nodes", *stages])
    place = extensions.Place(cluster.kubeconfig, "127.0.0.1", *free_ports(1), cluster.kubectl, cluster.apply)
    extensions.run_kueue(cluster.home / "kueue", settings, place, cluster.start)
    for kinds in (_KINDS, _QUEUE):
        cluster.apply(*(each.inputs for kind in kinds for each in stack.all(f"kubernetes:{kind}")))


def _stages() -> Path:
    def build(directory: Path) -> None:
        module = json.loads(call("go", "-C", GO / "kwok", "mod", "download", "-json", "sigs.k8s.io/kwok"))["Dir"]
        directory.mkdir()
        for name in _STAGES:
            (directory / f"{Path(name).name}.yaml").write_text(Path(module, f"kustomize/stage/{name}.yaml").read_text())
        for name, (operator, action) in _ENDING.items():
            phase = {"key": ".status.phase", "operator": operator, "values": ["Failed"]}
            selector = {"matchExpressions": [{"key": ".metadata.deletionTimestamp", "operator": "Exists"}, phase]}
            spec = {"resourceRef": {"apiGroup": "v1", "kind": "Pod"}, "selector": selector, "next": action}
            stage = {"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "Stage", "metadata": {"name": name}, "spec": spec}
            (directory / f"{name}.yaml").write_text(yaml.safe_dump(stage))

    return cached("kwok-stages", (extensions.kwok(), _STAGES, _ENDING), build)


@dataclass
class Group:
    labels: dict[str, str]
    room: dict[str, str]  # as the autoscaler imagines a node: from its type, and from the group's tags
    stock: float  # that AWS has left
    skipped_until: float = 0


class Autoscaler:
    """Gives each pod that the scheduler cannot place a node, from the first group that would hold it."""

    def __init__(self, core: client.CoreV1Api, stack: Result, stock: dict[str, int], unknown: dict[str, str]) -> None:
        """`stock` is by zone. Every node also has `unknown`, of which no tag tells."""
        self._core, self._unknown, self._made = core, unknown, 0
        command = stack.one("kubernetes:Deployment", "autoscaler")["spec"]["template"]["spec"]["containers"][0][
            "command"
        ]
        flags = dict(each.partition("=")[::2] for each in command)
        self._skip_seconds = duration(flags.get("--initial-node-group-backoff-duration", "5m")) / 60 + _SLACK_SECONDS
        zones = {subnet.outputs["id"]: subnet["availabilityZone"] for subnet in stack.all("aws:Subnet")}
        ranks = yaml.safe_load(stack.one("kubernetes:ConfigMap", "priority-expander")["data"]["priorities"])
        self._groups: list[Group] = []
        self._nodes: dict[str, tuple[Group, float]] = {}  # each with the time at which it last had a pod
        self.placed: dict[str, tuple[str, dict]] = {}  # every pod that has had a node: its run, and the node's labels
        for _, (pattern,) in sorted(ranks.items(), reverse=True)[:-1]:
            (made,) = (
                each for each in stack.all("eks:ManagedNodeGroup") if re.match(pattern, f"{each.request.name}-0")
            )
            shape, zone = instances()[made["instanceTypes"][0]], zones[made["subnetIds"][0]]
            room = {"cpu": str(shape.vcpus), "memory": f"{shape.memory_mib}Mi", GPU: str(shape.gpus), "pods": "10"}
            room |= {key.removeprefix(_HINT): value for key, value in made["tags"].items() if key.startswith(_HINT)}
            self._groups.append(Group(made["labels"] | {ZONE: zone}, room, stock.get(zone, math.inf)))
            for _ in range(made["scalingConfig"]["minSize"]):
                self._add(self._groups[-1], stays=True)

    def step(self) -> list:
        """Returns the live pods."""
        now, selector = time.monotonic(), "status.phase!=Failed"
        pods = self._core.list_namespaced_pod("training", field_selector=selector).items
        for pod in (pod for pod in pods if pod.spec.node_name in self._nodes and not pod.metadata.deletion_timestamp):
            group, last = self._nodes[pod.spec.node_name]
            self._nodes[pod.spec.node_name] = group, max(last, now)
            self.placed[pod.metadata.uid] = pod.metadata.labels[RUN_LABEL], group.labels
        for name in [name for name, (_, last) in self._nodes.items() if now - last > 10]:
            self.lose(name)
        for run in {pod.metadata.labels[RUN_LABEL] for pod in pods}:
            self._grow([pod for pod in pods if pod.metadata.labels[RUN_LABEL] == run], pods, now)
        return pods

    def lose(self, node: str) -> None:
        self._core.delete_node(node)
        self._nodes.pop(node)[0].stock += 1

    def _grow(self, own: list, pods: list, now: float) -> None:
        waiting = [pod for pod in own if not pod.spec.node_name and pod.status.conditions]
        zones = {self._nodes[pod.spec.node_name][0].labels[ZONE] for pod in own if pod.spec.node_name in self._nodes}
        asked, busy = own[0].spec.containers[0].resources.requests, {pod.spec.node_name for pod in pods}
        fitting = [
            group
            for group in self._groups
            if own[0].spec.node_selector.items() <= group.labels.items()
            and zones <= {group.labels[ZONE]}
            and all(parse_quantity(group.room.get(name, Decimal(0))) >= parse_quantity(asked[name]) for name in asked)
        ]
        if not waiting or any(group in fitting for name, (group, _) in self._nodes.items() if name not in busy):
            return
        for group in [group for group in fitting if group.skipped_until <= now][:1]:
            if group.stock < len(waiting):
                group.skipped_until = now + self._skip_seconds
            for _ in range(min(len(waiting), group.stock)):
                self._add(group)

    def _add(self, group: Group, *, stays: bool = False) -> None:
        name, room = f"node-{self._made}", group.room | self._unknown
        self._made, group.stock = self._made + 1, group.stock - 1
        metadata = {"name": name, "labels": group.labels | {HOST: name}}
        self._core.create_node({"metadata": metadata, "status": {"capacity": room, "allocatable": room}})
        # This also drops the not-ready taint of a new node.
        self._core.patch_node(name, {"spec": {"taints": [{"key": GPU, "value": "true", "effect": "NoSchedule"}]}})
        self._nodes[name] = group, math.inf if stays else time.monotonic()
