"""Why a pod has not started, in plain words, and waiting until it has."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...agent.ledger import containers
from ...config.platform import DEFAULT_POOL, pool_key
from ...errors import Failure
from ...manifests import Manifest
from ...manifests.common import GPU, GROUP_LABEL
from ...manifests.transfer import START_SECONDS
from ...text import line
from ..base import OnProgress, Progress
from .api import Api

_PERMANENT = ("image", "container", "refused")  # the causes that only a change of configuration ends
_CANNOT_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff")
_GRACE_SECONDS = 3  # a pod's first failure to be scheduled, or to mount, often clears at once


class Cause(NamedTuple):
    kind: str  # `starting` ends by itself within moments
    text: str


def _latest(events: Iterable[Manifest], subject: Manifest, *reasons: str) -> Manifest:
    """The newest such event about `subject`; empty if there is none."""
    uid = subject["metadata"]["uid"]
    own = [event for event in events if event["involvedObject"].get("uid") == uid and event.get("reason") in reasons]
    return max(reversed(own), key=_last_seen, default={})


def _last_seen(event: Manifest) -> str:
    repeated = (event.get("series") or {}).get("lastObservedTime")
    return str(repeated or event.get("lastTimestamp") or event.get("eventTime") or "")


def is_ready(pod: Manifest) -> bool:
    return any(each["ready"] for each in pod["status"].get("containerStatuses", ()))


def no_pod(job: Manifest, events: Sequence[Manifest]) -> Cause:
    if job["spec"].get("suspend"):
        return Cause("queued", "the Job is suspended, by hand or by the cluster's queue.")
    message = line(_latest(events, job, "FailedCreate").get("message", "")).rpartition("is forbidden: ")[2]
    if "exceeded quota" in message:
        return Cause("namespace-quota", f"the namespace's quota has no room ({message}).")
    if message:
        return Cause("refused", f"the cluster refuses to create the pod: {message}")
    if _latest(events, job, "SuccessfulCreate") and job["spec"].get("completionMode") == "Indexed":
        return Cause("replacing", "a pod is missing. Kubernetes replaces a lost one after a delay, of 10 s at first.")
    return Cause("starting", "Kubernetes is creating the pod.")


def explain(pod: Manifest, events: Sequence[Manifest], *, others_running: bool = False) -> Cause:
    """`others_running`: pods of other runs hold nodes that this one could use."""
    if pod["spec"].get("nodeName"):
        return _on_node(pod, events)
    conditions = pod["status"].get("conditions", [])
    report = next((line(each.get("message", "")) for each in conditions if each["type"] == "PodScheduled"), "")
    if not report:
        return Cause("starting", "the scheduler is choosing a node.")
    return _unscheduled(pod, report.partition(" preemption:")[0].rstrip(". "), events, others_running)


def _unscheduled(pod: Manifest, report: str, events: Sequence[Manifest], others_running: bool) -> Cause:
    wants_gpu = any(GPU in each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
    node = "GPU node" if wants_gpu else "node"
    event = _latest(events, pod, "TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp")
    reason, message = event.get("reason"), line(event.get("message", ""))
    if "persistentvolume" in report.lower() or "volume node affinity" in report:
        return Cause("volume", f"the volume is not ready. Check the claim and its storage class ({report}).")
    if reason == "TriggeredScaleUp":
        return Cause("scaling-up", f"no {node} yet. One is starting, which takes several minutes.")
    if reason == "FailedScaleUp":
        return Cause("scale-up-refused", f"the cloud refused a new {node}: {message}")
    if "backoff after failed scale-up" in message:
        # On AWS the autoscaler reports a quota and a sold-out zone alike.
        advice = "The usual cause is the account's vCPU quota, which `tfeks doctor` checks; else the zone is sold out."
        return Cause("scale-up-refused", f"scale-up was refused, so there is no {node}. {advice}")
    full = "max node group size reached" in message
    if others_running and (full or "Insufficient" in report):
        return Cause("queued", "queued behind other trials. It starts when one of them ends.")
    if full:
        group = pod["spec"].get("nodeSelector", {}).get(GROUP_LABEL, DEFAULT_POOL)
        key = pool_key(DEFAULT_POOL if group == "system" else group)
        return Cause("max-size", f"no {node} is free, and the group is at its largest. Raise {key}.maxSize.")
    if reason == "NotTriggerScaleUp":
        return Cause("no-fit", f"no {node} fits, and a new one would not either ({message.rstrip(': ')}).")
    return Cause("no-node", f"no {node} with room for it yet ({report}).")


def _on_node(pod: Manifest, events: Sequence[Manifest]) -> Cause:
    for container in containers(pod):
        state = container.get("state", {}).get("waiting", {})
        reason, message = state.get("reason", ""), line(state.get("message", ""))
        if reason in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"):
            advice = "Check its name and training.imagePullSecrets"
            return Cause("image", f"cannot pull the image {line(container['image'])}. {advice} ({message}).")
        ended = container.get("state", {}).get("terminated", {})  # until its restart is due
        failed = ended.get("exitCode") and pod["spec"].get("restartPolicy") == "Always"
        if failed or reason in _CANNOT_START:
            last = line((ended or container.get("lastState", {}).get("terminated", {})).get("message", ""))
            return Cause("container", f"the container {container['name']} cannot start: {last or message}")
    steps = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "Pulling", "Pulled")
    event = _latest(events, pod, *steps)
    reason, message = event.get("reason", ""), line(event.get("message", ""))
    if reason in ("FailedMount", "FailedAttachVolume"):
        return Cause("volume", f"cannot mount a volume: {message}")
    if reason == "FailedCreatePodSandBox":
        return Cause("network", f"the node cannot set the pod up: {message}")
    if reason == "Pulling":
        return Cause("starting", "pulling the image, which can take minutes on a new node.")
    return Cause("starting", "the containers are starting.")


def await_pod(
    api: Api, what: str, owner: str, labels: dict[str, str], absent: str, progress: OnProgress, fail_fast: bool = False
) -> str:
    """The name of a ready pod of `owner`, a Job's or Deployment's path. `absent` is the reason if that is gone."""
    began, reported = time.monotonic(), None
    while True:
        pods = api.items("pods", labelSelector=",".join(map("=".join, labels.items())))
        pods = [
            pod for pod in pods if pod["status"]["phase"] != "Failed" and "deletionTimestamp" not in pod["metadata"]
        ]
        if ready := [pod for pod in pods if is_ready(pod)]:
            return str(ready[0]["metadata"]["name"])
        if (waited := time.monotonic() - began) > _GRACE_SECONDS:
            if (parent := api.get(owner)) is None:
                raise Failure(f"{what} cannot start: {absent}")
            events = api.items("events", fieldSelector=f"involvedObject.uid={[*pods, parent][0]['metadata']['uid']}")
            cause = explain(pods[0], events) if pods else no_pod(parent, events)
            blocked = cause.kind != "starting"
            if cause.kind in _PERMANENT or (fail_fast and (blocked or waited > 30)) or waited > START_SECONDS - 10:
                raise Failure(f"{what} cannot start: {cause.text}")
            if cause != reported and (blocked or waited > 10):
                progress(Progress(f"Waiting for {what}: {cause.text}"))
                reported = cause
        time.sleep(0.2 if waited < _GRACE_SECONDS else 1)
