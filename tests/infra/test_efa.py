"""What `efa` and `keepWarm` send to AWS, and what cluster-autoscaler and Kueue are told."""

import base64
import email
import json
from functools import cache

import yaml

from tests.infra.mocks import REGION, Cloud, first, run

EFA, TEMPLATE = "vpc.amazonaws.com/efa", "k8s.io/cluster-autoscaler/node-template"
POOL = {"instanceType": "p4d.24xlarge", "efa": True, "zone": "us-west-2a", "zones": ["us-west-2b"], "keepWarm": "30m"}


@cache
def stack():
    training = {"pool": "big", "strategy": "pytorch", "worker": {"gpus": 4}}
    return run(REGION | {"tfeks:cluster": {"pools": {"big": POOL}}, "tfeks:training": training})


def pod(result, kind, name=""):
    return result.one(f"kubernetes:{kind}", name)["spec"]["template"]["spec"]


def kueue(result):
    return json.loads(result.one("kubernetes:Release")["values"]["managerConfig"]["controllerManagerConfigYaml"])


def test_each_zone_has_a_template_with_every_card_a_placement_group_and_locked_memory():
    templates = [each for each in stack().all("aws:LaunchTemplate") if "big" in each.request.name]
    assert len({each["placement"]["groupName"] for each in templates}) == len(stack().all("aws:PlacementGroup")) == 2
    for template in templates:
        cards = [
            (each["networkCardIndex"], each["deviceIndex"], each["interfaceType"])
            for each in template["networkInterfaces"]
        ]
        assert cards == [(0, 0, "efa"), (1, 1, "efa-only"), (2, 1, "efa-only"), (3, 1, "efa-only")]
        assert all(
            each["securityGroups"] == ["sg-of-eks"] and "subnetId" not in each for each in template["networkInterfaces"]
        )
        (part,) = email.message_from_bytes(base64.b64decode(template["userData"])).get_payload()
        spec = yaml.safe_load(part.get_payload())["spec"]
        limits = {each["type"]: each["soft"] for each in spec["containerd"]["baseRuntimeSpec"]["process"]["rlimits"]}
        assert limits == {"RLIMIT_NOFILE": 65536, "RLIMIT_MEMLOCK": 2**48} and "localStorage" in spec["instance"]
    for name in ("nodes-gpu", "nodes-system"):
        assert (
            stack().one("aws:LaunchTemplate", name).inputs.keys()
            == first().one("aws:LaunchTemplate", name).inputs.keys()
        )


def test_a_reservation_has_no_placement_group():
    pool = {"instanceType": "p5.48xlarge", "efa": True, "capacityReservation": "cr-0123456789abcdef0"}
    result = run(REGION | {"tfeks:cluster": {"gpuNodes": pool}})
    assert (len(result.one("aws:LaunchTemplate", "gpu")["networkInterfaces"]), result.all("aws:PlacementGroup")) == (
        32,
        [],
    )


def test_the_autoscaler_the_plugins_the_queue_and_the_pods_agree_on_the_devices():
    assert stack().one("eks:ManagedNodeGroup", "big_a")["tags"][f"{TEMPLATE}/resources/{EFA}"] == "4"
    plugin = pod(stack(), "DaemonSet", "efa")
    assert (plugin["nodeSelector"], plugin["hostNetwork"]) == ({"tfeks.io/group": "big"}, True)
    assert plugin["containers"][0]["image"].startswith("602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/")
    assert pod(stack(), "DaemonSet", "nvidia")["containers"][0]["env"] == [{"name": "MOFED_ENABLED", "value": "false"}]
    (flavor,) = stack().one("kubernetes:ClusterQueue", "big")["spec"]["resourceGroups"][0]["flavors"]
    assert {"name": EFA, "nominalQuota": "16"} in flavor["resources"]
    assert pod(stack(), "Job")["containers"][0]["resources"]["limits"][EFA] == "2"


def test_a_group_with_no_node_can_be_chosen_for_its_disk():
    tags = first().one("eks:ManagedNodeGroup", "gpu")["tags"]
    assert tags[f"{TEMPLATE}/resources/ephemeral-storage"] == "98Gi"  # 85% of 125 GB


def test_keep_warm_reaches_each_group_of_its_pool_and_no_other():
    tags = [(each["tag"]["key"], each["tag"]["value"]) for each in stack().all("aws:Tag")]
    assert tags == [(f"{TEMPLATE}/autoscaling-options/scaledownunneededtime", "1800s")] * 2
    assert not first().all("aws:Tag")
    assert run(REGION | {"tfeks:cluster": {"gpuNodes": {"keepWarm": "1h"}}}, Cloud(silent=True)).refusal is None


def test_a_run_is_tried_again_after_its_nodes_have_gone_and_before_their_zone_is_asked_again():
    pause = kueue(stack())["waitForPodsReady"]["requeuingStrategy"]["backoffBaseSeconds"]
    flags = dict(
        each.partition("=")[::2] for each in pod(stack(), "Deployment", "autoscaler")["containers"][0]["command"]
    )
    assert 1800 < pause < int(flags["--initial-node-group-backoff-duration"][:-1]) - 900
    assert "--scale-down-delay-type-local" in flags and "requeuingStrategy" not in kueue(first())["waitForPodsReady"]


def test_an_update_leaves_it_to_kueue_whether_a_job_is_suspended():
    assert "spec.suspend" in first().one("kubernetes:Job").request.ignoreChanges
