"""What a run's pool decides: its refusals, its queue, its price and its budget."""

import json

import pytest

from tests.manifests.helpers import EXISTING, config
from tfeks import cost
from tfeks.config import ConfigError, PlatformInfo
from tfeks.manifests import build, queue, team

H100 = {"pools": {"h100": {"instanceType": "p5.48xlarge", "maxSize": 2}}}
RUN = {"pool": "h100", "worker": {"gpus": 8}}
RESERVED = {"capacityReservation": "cr-0123456789abcdef0"}


def test_a_pool_has_its_own_queue_and_quota_and_leaves_the_others_alone():
    made = build(config(cluster=H100, training=RUN))
    named = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in made.queue}
    job = made.runs[0].job
    local = named["LocalQueue", job["metadata"]["labels"][queue.QUEUE_LABEL]]
    (share,) = named["ClusterQueue", local["clusterQueue"]]["resourceGroups"][0]["flavors"]
    assert named["ResourceFlavor", share["name"]]["nodeLabels"] == job["spec"]["template"]["spec"]["nodeSelector"]
    assert {"name": "nvidia.com/gpu", "nominalQuota": "16"} in share["resources"]
    before = build(config())
    assert all(each in made.queue for each in before.queue)
    assert build(config(cluster=H100)).runs[0].job == before.runs[0].job
    assert list(PlatformInfo.from_json(made.team[0]["data"][team.PLATFORM_FILE]).pools) == ["h100"]


def test_price_and_budget_are_the_pools():
    estimate = cost.estimate(config(cluster=H100, training=RUN | {"budgetUsd": 500}))
    assert estimate.training_usd_per_hour > 20 * cost.estimate(config(cluster=H100)).training_usd_per_hour
    assert 499 < estimate.worst_case_usd <= 500


def test_only_the_queue_keeps_several_groups_within_max_size():
    cluster = {"gpuNodes": {"spot": True, "onDemandFallback": True, "zones": ["us-west-2c"], "maxSize": 2}}
    training = {"worker": {"replicas": 1}, "sweep": {"x": list(range(9))}}
    nodes = [
        config(cluster=cluster, training=training, queue={"enabled": on}).run.placement.nodes for on in (True, False)
    ]
    assert nodes == [2, 8]


@pytest.mark.parametrize(
    ("cluster", "training", "words"),
    [
        (H100, RUN | {"pool": "a100"}, "a100 is not a pool of the stack. Use gpu or h100"),
        (H100, {"pool": "h100", "worker": {"gpus": 8, "replicas": 3}}, "cluster.pools.h100 .maxSize 2"),
        ({"pools": {"system": {}}}, {}, "tfeks uses itself"),
        ({"pools": {"a_b": {}}}, {}, "at most 24"),
        ({"pools": {"a": {"maxSise": 1}}}, {}, "cluster.pools.a.maxSise: unknown key. Did you mean maxSize"),
        ({"pools": {"a": {"zones": ["eu-west-1a"]}}}, {}, "cluster.pools.a.zones: eu-west-1a is not in"),
        ({"gpuNodes": {"onDemandFallback": True}}, {}, "only for Spot"),
        ({"gpuNodes": RESERVED | {"spot": True}}, {}, "cannot hold Spot"),
        ({"gpuNodes": {"capacityBlock": True}}, {}, "needs the block's id"),
        ({"gpuNodes": RESERVED | {"capacityBlock": True, "minSize": 1}}, {}, "outside its dates"),
        (EXISTING | H100, {}, "cluster.pools: .* needs AWS"),
        (EXISTING | {"parked": True}, {}, "cluster.parked: .* needs AWS"),
    ],
)
def test_what_could_not_work_is_refused(cluster, training, words):
    with pytest.raises(ConfigError, match=words):
        config(cluster=cluster, training=training)


def test_pools_are_published_so_that_an_older_tfeks_reads_them_and_this_one_reads_a_newer():
    pool = {"instanceType": "p5.48xlarge", "efa": True, "keepWarm": "1h"}
    platform = config(cluster={"gpuNodes": {"keepWarm": "5m"}, "pools": {"h100": pool}}).run.platform
    published = json.loads(platform.as_json())
    assert not {"efa", "keepWarm"} & {*published["gpuNodes"], *published["pools"]["h100"]}
    for part in (published, published["pools"]["h100"], published["poolKeys"]["h100"], published["systemNodes"]):
        part["future"] = None
    assert (
        PlatformInfo.from_json(json.dumps(published)).all_pools["h100"].model_dump()
        == platform.pools["h100"].model_dump()
    )
    assert PlatformInfo.from_json(json.dumps(published)).gpu_nodes.keep_warm == 300
