"""The real scheduler places runs on Node objects that are labelled and tainted as the stack's node groups say."""

from collections import defaultdict

from kubernetes import client, config

from tests.engine.control_plane import ControlPlane
from tests.infra.mocks import REGION, Result, run
from tests.support import wait_for
from tfeks.manifests.common import GPU, GROUP_LABEL, RUN_LABEL

ZONE = "topology.kubernetes.io/zone"
CLUSTER = {
    "gpuNodes": {"maxSize": 8},
    "pools": {"a10": {"instanceType": "g5.xlarge", "zone": "us-west-2b", "zones": ["us-west-2c", "us-west-2d"]}},
}


def add_nodes(core: client.CoreV1Api, stack: Result, each: int) -> dict[str, dict]:
    """Returns their labels by name."""
    zones, made = {subnet.outputs["id"]: subnet["availabilityZone"] for subnet in stack.all("aws:Subnet")}, {}
    for group in stack.all("eks:ManagedNodeGroup"):
        taints = [taint | {"effect": "NoSchedule"} for taint in group.inputs.get("taints", [])]
        room = {"cpu": "16", "memory": "64Gi", "pods": "10", GPU: str(len(taints))}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        for _ in range(each):
            name, labels = f"node-{len(made)}", group["labels"] | {ZONE: zones[group["subnetIds"][0]]}
            core.create_node({"metadata": {"name": name, "labels": labels}, "status": status})
            core.patch_node(name, {"spec": {"taints": taints}})  # also drops the not-ready taint of a new node
            made[name] = labels
    return made


def test_runs_get_their_pools_nodes_and_each_stays_in_one_zone(tmp_path):
    def stack(name: str, pool: str, replicas: int) -> Result:
        training = {"name": name, "pool": pool, "worker": {"replicas": replicas}}
        return run(REGION | {"tfeks:cluster": CLUSTER, "tfeks:training": training})

    # Each zone of the pool has three GPUs, so the last run would fit only by spreading over them.
    stacks = [stack("t4", "gpu", 2), stack("first", "a10", 2), stack("second", "a10", 2), stack("wide", "a10", 4)]
    with ControlPlane(tmp_path) as cluster, config.new_client_from_config(str(cluster.kubeconfig)) as api:
        core, placed = client.CoreV1Api(api), defaultdict(list)
        cluster.start_scheduler()
        nodes = add_nodes(core, stacks[0], 3)
        core.create_namespace({"metadata": {"name": "training"}})
        core.create_namespaced_service_account("training", {"metadata": {"name": "training"}})
        volume = stacks[0].one("kubernetes:PersistentVolume").inputs
        core.create_persistent_volume(volume)
        core.create_namespaced_persistent_volume_claim(
            "training", stacks[0].one("kubernetes:PersistentVolumeClaim").inputs
        )
        wait_for(lambda: core.read_persistent_volume(volume["metadata"]["name"]).status.phase == "Bound", "the volume")

        for each in stacks:
            job = each.one("kubernetes:Job").inputs
            name, count = job["metadata"]["name"], job["spec"]["parallelism"]
            client.BatchV1Api(api).create_namespaced_job("training", job)

            def decided(name=name, count=count) -> list:
                pods = core.list_namespaced_pod("training", label_selector=f"{RUN_LABEL}={name}").items
                refused = [
                    pod for pod in pods if any("Insufficient" in (c.message or "") for c in pod.status.conditions or ())
                ]
                bound = [pod for pod in pods if pod.spec.node_name]
                return bound if len(bound) + len(refused) == count else []

            wait_for(decided, f"the scheduler to place {name}")
            placed[name.partition("-")[0]] = [nodes[pod.spec.node_name] for pod in decided()]

    pools = {name: {labels[GROUP_LABEL] for labels in found} for name, found in placed.items()}
    assert pools == {"t4": {"gpu"}, "first": {"a10"}, "second": {"a10"}, "wide": {"a10"}}
    assert all(len({labels[ZONE] for labels in found}) == 1 for found in placed.values())
    assert len(placed["t4"]) == len(placed["first"]) == 2 and len(placed["wide"]) < 4
