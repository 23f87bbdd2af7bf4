"""How a Job has ended, as fields of run.json.

A run that cannot start, or that Kubernetes ends, has no launcher to record that. So the watcher notes it in the ledger,
a ConfigMap that outlasts the Job, and the next `tfeks` command that reaches the volume moves the note there.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from . import layout

Object = dict[str, Any]
END = ".end."  # in the ledger, before a run's id
OUT_OF_TIME = "it ran out of time. Raise training.timeouts.total or training.budgetUsd to resume."
# A Job gets one of the last two first, while its pods are still being stopped.
STATES = {"Complete": "succeeded", "Failed": "failed", "SuccessCriteriaMet": "succeeded", "FailureTarget": "failed"}


def final_condition(job: Object) -> Object:
    """Empty while the Job goes on."""
    true = {each["type"]: each for each in job["status"].get("conditions", []) if each["status"] == "True"}
    return next((true[kind] for kind in STATES if kind in true), {})


def stop_note(job: Object) -> Object:
    """What `tfeks stop` or the watcher has noted on it."""
    return dict(json.loads(job["metadata"].get("annotations", {}).get(layout.ENDED_ANNOTATION, "{}")))


def is_cut_short(job: Object) -> bool:
    state = STATES.get(final_condition(job).get("type", ""))
    return state == "failed" or (state is None and bool(stop_note(job)))


def ending(job: Object, pods: Sequence[Object]) -> Object:
    """Of a Job that is cut short."""
    metadata, note = job["metadata"], stop_note(job)
    reason, output = (note.get("failure") or f"{note['by']} ran `tfeks stop`", "") if note else _failure(job, pods)
    created = metadata["creationTimestamp"].replace("Z", "+00:00")
    watch = job["spec"].get("template", {}).get("metadata", {}).get("annotations", {}).get(layout.WATCH_ANNOTATION)
    told = json.loads(watch or "{}")
    return {
        "id": metadata.get("name", ""),
        "status": "failed",
        "interrupted": "by" in note,
        "reason": reason[:1000],
        "last_output": output[-1000:],
        "submission": metadata["uid"],
        "submitted": created,
        "created": created,
        "owner": metadata.get("annotations", {}).get(layout.OWNER_ANNOTATION),
        "trial": told.get("trial", {}),
        "sweeps": [told["sweep"]] if "sweep" in told else [],
    }


def terminations(pods: Sequence[Object]) -> list[tuple[str, Object]]:
    """Which container ended, and how; the newest first."""
    return [
        (f"the {each['name']} container of {pod['metadata']['name']}", each.get(key, {}).get("terminated", {}))
        for pod in sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]), reverse=True)
        for each in containers(pod)
        for key in ("state", "lastState")
    ]


def containers(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def _failure(job: Object, pods: Sequence[Object]) -> tuple[str, str]:
    """The reason and the last output, as far as Kubernetes has kept them."""
    ends, reports = terminations(pods), [*(pod["status"] for pod in pods), final_condition(job)]
    for _, end in ends:
        if end.get("exitCode") == layout.FATAL and end.get("message"):
            reason, _, output = end["message"].partition("\n")
            return reason, output
    if any(each.get("reason") == "DeadlineExceeded" for each in reports):
        return OUT_OF_TIME, ""
    for where, end in ends:
        if end.get("reason") == "OOMKilled":
            return f"{where} ran out of memory. Raise its resources.limits.memory.", ""
    for where, end in ends:
        if end.get("exitCode") not in (None, 0, layout.TERMINATED):
            return f"{where} exited with status {end['exitCode']}.", end.get("message", "")
    return next((each["message"] for each in reports if each.get("message")), "its Job failed."), ""
