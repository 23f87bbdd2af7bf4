"""The queue's objects, and what a run's objects leave to it."""

import pytest

from tests.manifests.helpers import EXISTING, config
from tfeks import cost
from tfeks.config import ConfigError
from tfeks.manifests import build, queue


def test_quota_is_what_the_node_groups_hold_and_each_pod_has_one_flavor():
    made = build(config(cluster={"gpuNodes": {"instanceType": "g4dn.12xlarge", "maxSize": 3}}))
    by_kind = {
        kind: [each for each in made.queue if each["kind"] == kind] for kind in ("ClusterQueue", "ResourceFlavor")
    }
    selector = made.runs[0].job["spec"]["template"]["spec"]["nodeSelector"]
    (flavor,) = (
        each["metadata"]["name"] for each in by_kind["ResourceFlavor"] if each["spec"]["nodeLabels"] == selector
    )
    shares = {
        each["name"]: each["resources"] for each in by_kind["ClusterQueue"][0]["spec"]["resourceGroups"][0]["flavors"]
    }
    assert {"name": "nvidia.com/gpu", "nominalQuota": "12"} in shares[flavor]


def test_existing_cluster_queues_only_when_asked():
    def labels(**keys):
        made = build(config(cluster=EXISTING, queue=keys))
        return made.runs[0].job["metadata"]["labels"].get(queue.QUEUE_LABEL), bool(made.queue)

    assert [labels(), labels(enabled=True), labels(name="theirs")] == [
        (None, False),
        ("tfeks", True),
        ("theirs", False),
    ]


def test_sweep_may_be_larger_than_the_cluster_and_stays_within_its_budget():
    swept = config(training={"sweep": {"x": list(range(7))}, "budgetUsd": 50})
    jobs = [each.job for each in build(swept).runs]
    price, (seconds,) = swept.run.placement.usd_per_node_hour, {job["spec"]["activeDeadlineSeconds"] for job in jobs}
    assert 40 < 7 * 2 * price * seconds / 3600 < cost.estimate(swept).worst_case_usd <= 50
    assert all(seconds <= int(job["metadata"]["labels"][queue.TIME_LABEL]) <= seconds + 60 for job in jobs)


def test_queued_trial_has_the_deadline_of_a_single_run():
    job = build(config(training={"sweep": {"x": [1, 2]}, "worker": {"replicas": 1}})).runs[0].job["spec"]
    assert (job["activeDeadlineSeconds"], job["template"]["spec"].get("activeDeadlineSeconds")) == (86400, None)


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"queue": {"quota": {"gpus": 1}}}, "queue.quota.gpus allows 1"),
        ({"queue": {"quota": {"gpus": 4}}, "cluster": EXISTING}, "Set queue.enabled"),
        ({"queue": {"name": "theirs"}, "training": {"priority": "high"}}, "training.priority"),
        ({"training": {"notify": "URL"}}, "no entry of secretEnv"),
        ({"cluster": {"members": ["ada"]}}, "not the ARN"),
    ],
)
def test_what_could_not_work_is_refused(sections, words):
    with pytest.raises(ConfigError, match=words):
        config(**sections)


def test_two_stacks_in_one_namespace_share_no_name():
    def names(stack):
        sections = {"cluster": EXISTING | {"members": ["ada"]}, "storage": {"claimName": "shared"}}
        sections |= {"queue": {"enabled": True}, "tensorboard": {"enabled": True}}
        training = {"name": stack, "sweep": {"x": [1]}}
        return {
            (each["kind"], each["metadata"]["name"])
            for each in build(config(f"tfeks/{stack}", **sections, training=training)).objects
        }

    assert not names("one") & names("two")
