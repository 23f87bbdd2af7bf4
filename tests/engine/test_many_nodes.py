"""Runs on many pretend nodes, under the real scheduler, Job controller and Kueue. All four share one cluster."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from kubernetes import client, config

from tests.engine import fleet
from tests.engine.control_plane import ControlPlane
from tests.infra.mocks import REGION, run
from tests.support import wait_for
from tfeks.manifests.common import RUN_LABEL

pytestmark = pytest.mark.xdist_group("many-nodes")
EFA, WIDGET = "vpc.amazonaws.com/efa", "example.com/widget"
POOLS = {
    "gpuNodes": {"maxSize": 32, "zone": "us-west-2b"},
    "pools": {
        "zones": {"maxSize": 16, "zone": "us-west-2a", "zones": ["us-west-2b"]},
        "efa": {"instanceType": "p4d.24xlarge", "efa": True, "zone": "us-west-2b"},
        "odd": {"minSize": 1, "zone": "us-west-2b"},
    },
}


def stack(name, pool, replicas, gpus=1, **limits):
    template = {"spec": {"containers": [{"name": "worker", "resources": {"limits": limits}}]}}
    training = {"name": name, "pool": pool, "strategy": "all-reduce", "podTemplate": template}
    return run(
        REGION | {"tfeks:cluster": POOLS, "tfeks:training": training | {"worker": {"replicas": replicas, "gpus": gpus}}}
    )


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    stacks = [
        stack("widget", "odd", 1, **{WIDGET: 1}),
        stack("scratch", "odd", 1, **{"ephemeral-storage": "20Gi"}),
        stack("plain", "odd", 1),
        stack("lost", "gpu", 8),
        stack("efa", "efa", 4, gpus=8),
        stack("wide", "zones", 12),
    ]
    with (
        ControlPlane(tmp_path_factory.mktemp("many")) as cluster,
        config.new_client_from_config(str(cluster.kubeconfig)) as api,
        ThreadPoolExecutor(1) as pool,
    ):
        fleet.start(cluster, stacks[0])
        autoscaler = fleet.Autoscaler(client.CoreV1Api(api), stacks[0], {"us-west-2a": 7}, {WIDGET: "1"})
        over, seen = threading.Event(), SimpleNamespace(pods=[], cluster=cluster, autoscaler=autoscaler, orders=[])

        def scale():
            while not over.wait(0.5):
                while seen.orders:
                    seen.orders.pop()()
                seen.pods = autoscaler.step()

        def running(name, count):
            def ready():
                assert not scaling.done(), scaling.exception()
                own = [pod for pod in seen.pods if pod.metadata.labels[RUN_LABEL].startswith(f"{name}-")]
                return [pod for pod in own if pod.status.phase == "Running"] if len(own) == count else []

            return wait_for(lambda: len(found := ready()) == count and found, f"{count} pods of {name}")

        scaling, seen.running = pool.submit(scale), running
        try:
            cluster.apply(*(each.one("kubernetes:Job").inputs for each in stacks))
            seen.lost = running("lost", 8)[3]  # now, as Kubernetes takes a minute to give up a node's pods
            seen.orders.append(lambda: autoscaler.lose(seen.lost.spec.node_name))
            yield seen
        finally:
            over.set()


def test_an_unusual_resource_holds_up_nobody(many):
    assert len({many.running(name, 1)[0].spec.node_name for name in ("widget", "scratch", "plain")}) == 3


def test_a_run_on_efa_is_admitted_and_gets_nodes_from_zero(many):
    assert {pod.spec.containers[0].resources.limits[EFA] for pod in many.running("efa", 4)} == {"4"}


def test_a_partial_grant_moves_on_to_the_next_zone_at_the_first_try(many):
    many.running("wide", 12)
    placed = list(many.autoscaler.placed.values())
    assert "".join(labels[fleet.ZONE][-1] for name, labels in placed if name.startswith("wide"))[:8] == "aaaaaaab"


def test_a_lost_node_is_replaced_and_costs_no_retry(many):
    wait_for(lambda: many.lost.metadata.uid not in {pod.metadata.uid for pod in many.pods}, "the pod to be given up")
    indexes = [pod.metadata.labels["batch.kubernetes.io/job-completion-index"] for pod in many.running("lost", 8)]
    assert sorted(indexes) == list("01234567")
    status = many.cluster.get("job", many.lost.metadata.labels[RUN_LABEL], "--namespace=training")["status"]
    assert (status.get("failed", 0), status.get("failedIndexes", "")) == (0, "")
