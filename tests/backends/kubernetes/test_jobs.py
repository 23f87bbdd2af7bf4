"""What Jobs, pods and events say about a run. The messages are the scheduler's, kubelet's and autoscaler's own."""

import pytest

from tfeks.agent.layout import FATAL
from tfeks.backends.kubernetes.jobs import Job
from tfeks.backends.status import status_of

CREATED = "2026-01-01T00:00:00Z"
NO_NODE = (
    "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. "
    "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
)
NO_GPU = "0/2 nodes are available: 1 Insufficient nvidia.com/gpu, 1 node(s) didn't match Pod's node affinity/selector."
UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
TRIGGERED = ("TriggeredScaleUp", "pod triggered scale-up: [{eks-gpu-1a2b 0->2 (max: 4)}]")
BACKOFF = ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up")
FULL = ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")
TOO_LARGE = ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient memory")
GCE = ("FailedScaleUp", "Node scale up in zones a associated with this pod failed: GCE quota exceeded.")
MOUNT = ("FailedMount", 'MountVolume.SetUp failed for volume "data" : rpc error: code = DeadlineExceeded')


def job(*conditions, reason="BackoffLimitExceeded", pods=1):
    status = {"conditions": [{"type": kind, "status": "True", "reason": reason} for kind in conditions]}
    return {"metadata": {"uid": "job", "creationTimestamp": CREATED}, "spec": {"parallelism": pods}, "status": status}


def pod(phase="Pending", unscheduled=None, **state):
    spec = {
        "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}],
        "nodeName": None if unscheduled else "node",
    }
    status = {
        "phase": phase,
        "conditions": [{"type": "PodScheduled", "message": unscheduled or ""}],
        "containerStatuses": [{"name": "worker", "image": "acme/trainer:1", "state": state}],
    }
    return {"metadata": {"uid": "pod", "name": "a-0", "creationTimestamp": CREATED}, "spec": spec, "status": status}


def events(*history, uid="pod"):
    """Oldest first; returned the other way round, because the API promises no order."""
    made = [
        {"involvedObject": {"uid": uid}, "reason": reason, "message": text, "lastTimestamp": f"2026-01-01T00:0{n}:00Z"}
        for n, (reason, text) in enumerate(history)
    ]
    return made[::-1]


def stored(**record):
    return {"record": {"format": 1, "submission": "job"} | record}


@pytest.mark.parametrize(
    ("subject", "history", "others_running", "words"),
    [
        (pod(unscheduled=NO_NODE), [], False, "no GPU node with room"),
        (pod(unscheduled=NO_NODE), [TRIGGERED], False, "no GPU node yet. One is starting"),
        (pod(unscheduled=NO_NODE), [TRIGGERED, BACKOFF], False, "vCPU quota"),
        (pod(unscheduled=NO_GPU), [TRIGGERED, BACKOFF], True, "vCPU quota"),
        (pod(unscheduled=NO_NODE), [BACKOFF, TRIGGERED], False, "One is starting"),
        (pod(unscheduled=NO_NODE), [TRIGGERED, GCE], False, "GCE quota exceeded"),
        (pod(unscheduled=NO_GPU), [FULL], True, "queued behind other trials"),
        (pod(unscheduled=NO_GPU), [], True, "queued behind other trials"),
        (pod(unscheduled=NO_GPU), [FULL], False, "maxSize"),
        (pod(unscheduled=NO_NODE), [TOO_LARGE], False, "a new one would not either"),
        (pod(unscheduled=UNBOUND), [], True, "the volume is not ready"),
        (pod(), [TRIGGERED, MOUNT], False, "cannot mount a volume"),
        (pod(), [MOUNT, ("Pulling", 'Pulling image "acme/trainer:1"')], False, "pulling the image"),
        (pod(waiting={"reason": "ImagePullBackOff"}), [], False, "cannot pull the image acme/trainer:1"),
        (pod(waiting={"reason": "CreateContainerConfigError", "message": "no secret"}), [], False, "no secret"),
    ],
)
def test_a_waiting_pod_is_explained_by_the_newest_evidence(subject, history, others_running, words):
    noise = events(*[BACKOFF] * 5, uid="another pod")
    status = status_of("a", None, Job(job(), [subject], events(*history) + noise, {}, others_running))
    assert status.state == "waiting"
    assert words in status.waiting[0]["message"]


def test_pods_that_the_quota_keeps_out_are_counted():
    refusal = ("FailedCreate", 'Error creating: pods "a-1-x" is forbidden: exceeded quota: training, requested: cpu=2')
    status = status_of("a", None, Job(job(pods=3), [pod("Running")], events(refusal, uid="job")))
    assert [(each["cause"], each["pods"]) for each in status.waiting] == [("namespace-quota", 2)]


def test_a_live_job_overrules_a_record_of_its_evicted_pod():
    evicted = stored(status="failed", interrupted=True, reason="stopped")
    status = status_of("a", evicted, Job(job(), [pod("Failed"), pod("Running")]))
    assert (status.state, status.reason) == ("running", None)


def test_a_record_that_says_running_without_a_job_is_stopped():
    assert status_of("a", stored(status="running"), None).state == "stopped"


KILLED = pod("Failed", terminated={"exitCode": 137, "reason": "OOMKilled"})
GAVE_UP = pod("Failed", terminated={"exitCode": FATAL, "message": "no GPU is visible\nlast words"})


@pytest.mark.parametrize(
    ("record", "deployed", "words"),
    [
        (stored(status="running"), Job(job("Failed"), [KILLED]), "ran out of memory"),
        (stored(status="failed", reason="old", submission="earlier"), Job(job("Failed"), [KILLED]), "memory"),
        (stored(status="failed", reason="a bug"), Job(job("Failed"), [KILLED]), "a bug"),
        (None, Job(job("Failed"), [KILLED, GAVE_UP]), "no GPU is visible"),
        (
            stored(status="failed", reason="stopped", interrupted=True),
            Job(job("Failed", reason="DeadlineExceeded")),
            "ran out of time",
        ),
    ],
)
def test_a_failed_job_gets_the_reason_that_belongs_to_it(record, deployed, words):
    status = status_of("a", record, deployed)
    assert status.state == "failed"
    assert words in status.reason


def test_a_run_has_not_ended_while_its_pods_are_being_stopped():
    stopping = Job(job("SuccessCriteriaMet"))
    assert (status_of("a", None, stopping).state, stopping.ended) == ("succeeded", False)
    assert Job(job("SuccessCriteriaMet", "Complete")).ended


@pytest.mark.parametrize(
    ("early_stop", "record", "state"),
    [(True, "pruned", "pruned"), (True, "succeeded", "succeeded"), (True, None, "unknown"), (False, None, "succeeded")],
)
def test_a_complete_job_is_no_success_until_the_volume_says_that_it_was_not_pruned(early_stop, record, state):
    launch = {"trial": {"x": 1}, "settings": {}, "sweep": {"id": "s", "early_stop": early_stop}}
    assert status_of("a", record and stored(status=record), Job(job("Complete"), launch=launch)).state == state
