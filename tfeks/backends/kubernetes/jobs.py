"""What a run's Job, pods and events say about it."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...agent import layout, ledger
from ...agent.volume.wire import Message
from ...manifests import Manifest
from ...manifests.common import COMPONENT_LABEL, DRAFT, OWNER, RUN_LABEL
from ...manifests.queue import QUEUE_LABEL
from ...strategies import STRATEGIES
from ..status import RunStatus
from . import pending
from .api import Api

LAUNCH_SELECTOR = f"{RUN_LABEL},{COMPONENT_LABEL}!=files"  # not the launcher and the code, which are large
_DESCRIBING = ("settings", "trial", "keys", "lead_decides", "workers")  # in launch.json and in run.json


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    pods: Sequence[Manifest] = ()
    events: Sequence[Manifest] = ()
    launch: Message = field(default_factory=dict)
    others_running: bool = False
    workload: Manifest = field(default_factory=dict)  # Kueue's, while the Job is suspended
    position: int | None = None  # in the queue
    origin: Message = field(default_factory=dict)  # git, and the owner

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def owner(self) -> str | None:
        owner: str | None = self.manifest["metadata"].get("annotations", {}).get(OWNER)
        return owner

    @property
    def submitted(self) -> bool:
        """Not by Pulumi."""
        return self.owner is not None

    @property
    def is_being_deleted(self) -> bool:
        return "deletionTimestamp" in self.manifest["metadata"]

    @property
    def stop(self) -> Message:
        return ledger.stop_note(self.manifest)

    @property
    def _deactivated(self) -> bool:
        return self.workload.get("spec", {}).get("active") is False

    @property
    def final_condition(self) -> Manifest:
        return ledger.final_condition(self.manifest)

    @property
    def ending(self) -> Message | None:
        return self._as_record() if ledger.is_cut_short(self.manifest) else None

    @property
    def last_word(self) -> Message | None:
        """`ending`, for a Job that is about to be deleted. Until then the queue could take it back."""
        return (
            self._as_record() | {"reason": self._deactivation()} if self._deactivated and not self.stop else self.ending
        )

    def _as_record(self) -> Message:
        described = {name: self.launch[name] for name in _DESCRIBING if name in self.launch}
        sweeps = {"sweeps": [sweep]} if (sweep := self.launch.get("sweep")) else {}
        return ledger.ending(self.manifest, self.pods) | described | sweeps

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

    def update(self, status: RunStatus) -> None:
        status.deployed = not (self.submitted and self.ended)  # an ended one is only kept for a while
        status.created = status.created or self.manifest["metadata"]["creationTimestamp"]
        status.owner = status.owner or self.owner
        if self.launch:
            status.settings = self.launch["settings"]
            status.join(self.launch["trial"], self.launch.get("sweep"))
        state = ledger.STATES.get(self.final_condition.get("type", ""), "running")
        if self.ending or (state, status.state) == ("succeeded", "pruned"):  # Kubernetes knows no such end
            return
        status.state, status.reason, status.last_output = state, None, None
        if state == "succeeded" and status.attempts is None and (self.launch.get("sweep") or {}).get("early_stop"):
            status.state, status.reason = "unknown", "it has ended well, and only the volume knows if it was pruned."
        elif state == "succeeded":
            status.warnings = status.warnings or self._warnings()
        elif self._deactivated:
            status.state, status.reason = "failed", self._deactivation()
        elif self.is_being_deleted:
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
            return ledger.OUT_OF_TIME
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

    def _warnings(self) -> list[str]:
        """On success the launcher's termination message is `succeeded`, then a line for each warning."""
        messages = [end.get("message", "").splitlines() for _, end in ledger.terminations(self.pods)]
        return list(dict.fromkeys(text for each in messages if each[:1] == ["succeeded"] for text in each[1:] if text))


def is_draft(job: Manifest) -> bool:
    """It only holds the run's name, for a command that is at work."""
    return DRAFT in job["metadata"].get("annotations", {})


def find(api: Api, only: str | None = None) -> dict[str, Job]:
    """By run id."""
    selector = f"{RUN_LABEL}={only}" if only else RUN_LABEL
    jobs = api.items("jobs", labelSelector=selector)
    if not (jobs := [job for job in jobs if not is_draft(job)]):
        return {}
    pods = api.items("pods", labelSelector=selector)
    maps = api.items("configmaps", labelSelector=f"{LAUNCH_SELECTOR},{selector}")
    workloads, positions = _queue(api, jobs)
    launches, origins = (
        {_run(each): json.loads(text) for each in maps if (text := each.get("data", {}).get(name))}
        for name in (layout.LAUNCH_FILE, layout.ORIGIN_FILE)
    )
    # A busy namespace has thousands of events, and they matter only while a pod waits.
    unready = [job for job in jobs if job["status"].get("ready", 0) < job["spec"]["parallelism"]]
    is_waiting = any(not job["spec"].get("suspend") and not Job(job).final_condition for job in unready)
    events = api.items("events", fieldSelector="reason!=Suspended,involvedObject.kind!=Workload") if is_waiting else []
    live = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
    placed = {_run(pod) for pod in live if pod["spec"].get("nodeName")}
    found = {}
    for job in jobs:
        run, uid = _run(job), job["metadata"]["uid"]
        own = [pod for pod in pods if pod["metadata"]["labels"].get("batch.kubernetes.io/controller-uid") == uid]
        queued = workloads.get(uid, {}), positions.get(uid)
        found[run] = Job(job, own, events, launches.get(run, {}), bool(placed - {run}), *queued, origins.get(run, {}))
    return found


def _queue(api: Api, jobs: list[Manifest]) -> tuple[dict[str, Manifest], dict[str, int]]:
    """The suspended Jobs' Workloads, and their places among their queue's waiting ones, by the Job's uid."""
    queued = [job for job in jobs if job["spec"].get("suspend") and QUEUE_LABEL in job["metadata"]["labels"]]
    stopped = {job["metadata"]["uid"] for job in queued if Job(job).stop}
    if len(stopped) == len(queued):  # Workloads are slow to list
        return {}, {}
    by_job = {each["metadata"].get("labels", {}).get("kueue.x-k8s.io/job-uid"): each for each in api.items("workloads")}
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
