"""What a run's Job, pods and events say about it."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...agent import layout
from ...agent.volume.wire import Message
from ...manifests import Manifest
from ...manifests.common import COMPONENT_LABEL, DRAFT, OWNER, RUN_LABEL, STOPPED
from ...manifests.queue import QUEUE_LABEL
from ...strategies import STRATEGIES
from ..status import RunStatus, typed
from . import pending
from .api import Api

LAUNCH_SELECTOR = f"{RUN_LABEL},{COMPONENT_LABEL}!=files"  # not the launcher and the code, which are large
# A Job gets one of the last two first, while its pods are still being stopped.
_STATES = {"Complete": "succeeded", "Failed": "failed", "SuccessCriteriaMet": "succeeded", "FailureTarget": "failed"}
_OUT_OF_TIME = "it ran out of time. Raise training.timeouts.total or training.budgetUsd to resume."


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    pods: Sequence[Manifest] = ()
    events: Sequence[Manifest] = ()
    launch: Message = field(default_factory=dict)
    others_running: bool = False
    workload: Manifest = field(default_factory=dict)  # Kueue's, while the Job is suspended
    position: int | None = None  # in the queue

    @property
    def submitted(self) -> bool:
        """Not by Pulumi."""
        return OWNER in self.manifest["metadata"].get("annotations", {})

    @property
    def stop(self) -> Message:
        """What `tfeks stop` or the watcher has noted."""
        return dict(json.loads(self.manifest["metadata"].get("annotations", {}).get(STOPPED, "{}")))

    @property
    def _deactivated(self) -> bool:
        return self.workload.get("spec", {}).get("active") is False

    @property
    def final_condition(self) -> Manifest:
        """Empty while the Job goes on."""
        conditions = self.manifest["status"].get("conditions", [])
        true = {each["type"]: each for each in conditions if each["status"] == "True"}
        return next((true[kind] for kind in _STATES if kind in true), {})

    @property
    def ended(self) -> bool:
        if self.manifest["spec"].get("suspend") and (self.stop or self._deactivated):
            return not any(pod["status"]["phase"] in ("Pending", "Running") for pod in self.pods)
        return self.final_condition.get("type") in ("Complete", "Failed")

    @property
    def tasks(self) -> list[str]:
        settings = self.launch.get("settings", {})
        strategy = STRATEGIES.get(settings.get("strategy"))
        return strategy.tasks(self.launch["workers"], self.launch["servers"], settings["commands"]) if strategy else []

    def update(self, status: RunStatus, record: Message) -> None:
        metadata = self.manifest["metadata"]
        status.deployed, status.created = True, status.created or metadata["creationTimestamp"]
        if self.launch:
            status.trial, status.settings = self.launch["trial"], self.launch["settings"]
        status.state = _STATES.get(self.final_condition.get("type", ""), "running")
        status.owner = metadata.get("annotations", {}).get(OWNER) or status.owner
        if status.state == "succeeded":
            status.warnings = status.warnings or self._warnings()
        elif "failure" in self.stop:
            status.state, status.reason = "failed", self.stop["failure"]
        elif self.stop:
            status.state, status.reason = "stopped", f"{self.stop['by']} ran `tfeks stop`."
        elif self._deactivated:
            status.state, status.reason = "failed", self._deactivation()
        elif status.state == "failed":
            own = record if record.get("submission") == metadata["uid"] else {}  # not an earlier Job's
            reason, output = self._failure()
            decided = own.get("status") == "failed" and not own.get("interrupted")
            status.reason = (typed(own, "reason", str) if decided else None) or reason
            status.last_output = typed(own, "last_output", str) or output or None
        elif metadata.get("deletionTimestamp"):
            status.state, status.reason = "stopped", "its Job is being deleted."
        elif self.position:
            status.state, status.queue_position = "waiting", self.position
            text = f"in the queue, at place {self.position}."
            status.waiting = [{"cause": "queued", "pods": self.manifest["spec"]["parallelism"], "message": text}]
        elif causes := Counter(self._causes()):
            status.state = "waiting"
            status.waiting = [{"cause": each.kind, "pods": pods, "message": each.text} for each, pods in causes.items()]

    def _deactivation(self) -> str:
        conditions = self.workload.get("status", {}).get("conditions", [])
        if any("MaximumExecutionTime" in each["reason"] for each in conditions):
            return _OUT_OF_TIME
        return "it was taken out of the queue: its Kueue Workload is not active."

    def _causes(self) -> list[pending.Cause]:
        pods = [
            pod
            for pod in self.pods
            if pod["status"]["phase"] != "Failed" and "deletionTimestamp" not in pod["metadata"]
        ]
        waiting = [pod for pod in pods if pod["status"]["phase"] == "Pending"]
        missing = [pending.no_pod(self.manifest, self.events)] * (self.manifest["spec"]["parallelism"] - len(pods))
        return [pending.explain(pod, self.events, others_running=self.others_running) for pod in waiting] + missing

    def _terminations(self) -> list[tuple[str, Manifest]]:
        """Which container ended, and how; the newest first."""
        pods = sorted(self.pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]), reverse=True)
        return [
            (f"the {each['name']} container of {pod['metadata']['name']}", each.get(key, {}).get("terminated", {}))
            for pod in pods
            for each in pending.containers(pod)
            for key in ("state", "lastState")
        ]

    def _warnings(self) -> list[str]:
        """On success the launcher's termination message is `succeeded`, then a line for each warning."""
        messages = [end.get("message", "").splitlines() for _, end in self._terminations()]
        return list(dict.fromkeys(text for each in messages if each[:1] == ["succeeded"] for text in each[1:] if text))

    def _failure(self) -> tuple[str, str]:
        """The reason and the last output, as far as Kubernetes has kept them."""
        ends, reports = self._terminations(), [*(pod["status"] for pod in self.pods), self.final_condition]
        for _, end in ends:
            if end.get("exitCode") == layout.FATAL and end.get("message"):
                reason, _, output = end["message"].partition("\n")
                return reason, output
        if any(each.get("reason") == "DeadlineExceeded" for each in reports):
            return _OUT_OF_TIME, ""
        for where, end in ends:
            if end.get("reason") == "OOMKilled":
                return f"{where} ran out of memory. Raise its resources.limits.memory.", ""
        for where, end in ends:
            if end.get("exitCode") not in (None, 0, layout.TERMINATED):
                return f"{where} exited with status {end['exitCode']}.", end.get("message", "")
        return next((each["message"] for each in reports if each.get("message")), "its Job failed."), ""


def find(api: Api) -> dict[str, Job]:
    """By run id."""
    jobs = api.items("jobs", labelSelector=RUN_LABEL)
    if not (jobs := [job for job in jobs if DRAFT not in job["metadata"].get("annotations", {})]):
        return {}
    pods, maps = api.items("pods", labelSelector=RUN_LABEL), api.items("configmaps", labelSelector=LAUNCH_SELECTOR)
    workloads, positions = _queue(api, jobs)
    launches = {_run(each): json.loads(text) for each in maps if (text := each.get("data", {}).get(layout.LAUNCH_FILE))}
    # A busy namespace has thousands of events, and they matter only while a pod waits.
    unready = [job for job in jobs if job["status"].get("ready", 0) < job["spec"]["parallelism"]]
    events = api.items("events") if any(not Job(job).final_condition for job in unready) else []
    live = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
    placed = {_run(pod) for pod in live if pod["spec"].get("nodeName")}
    found = {}
    for job in jobs:
        run, uid = _run(job), job["metadata"]["uid"]
        own = [pod for pod in pods if pod["metadata"]["labels"].get("batch.kubernetes.io/controller-uid") == uid]
        found[run] = Job(
            job, own, events, launches.get(run, {}), bool(placed - {run}), workloads.get(uid, {}), positions.get(uid)
        )
    return found


def _queue(api: Api, jobs: list[Manifest]) -> tuple[dict[str, Manifest], dict[str, int]]:
    """The suspended Jobs' Workloads, and their places among their queue's waiting ones, by the Job's uid."""
    queued = [job for job in jobs if job["spec"].get("suspend") and QUEUE_LABEL in job["metadata"]["labels"]]
    if not queued:
        return {}, {}
    by_job = {each["metadata"].get("labels", {}).get("kueue.x-k8s.io/job-uid"): each for each in api.items("workloads")}
    stopped = {job["metadata"]["uid"] for job in queued if Job(job).stop}
    waiting = {
        uid: (-each["spec"].get("priority", 0), each["metadata"]["creationTimestamp"])
        for uid, each in by_job.items()
        if "admission" not in each.get("status", {}) and each["spec"].get("active", True) and uid not in stopped
    }
    lines = defaultdict(list)  # each pool has a queue of its own
    for uid in sorted(waiting, key=waiting.__getitem__):
        lines[by_job[uid]["spec"].get("queueName")].append(uid)
    return by_job, {uid: place for line in lines.values() for place, uid in enumerate(line, 1)}


def _run(item: Manifest) -> str:
    return str(item["metadata"]["labels"][RUN_LABEL])
