"""One small pod in each namespace, for what neither a launcher nor Kubernetes can do.

- A pod that cannot pull its image or mount a volume holds its node until the Job's deadline.
- The Job controller doubles its delay each time that it replaces a pod, however long that pod had run.
- How a Job has ended is forgotten with the Job: see ledger.py.
"""

from __future__ import annotations

import json
import os
import signal
import ssl
import sys
import threading
import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from . import layout, ledger, notify
from .output import say

Object = dict[str, Any]
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_POLL_SECONDS = 5
_IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"  # each one doubles the next delay
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CANNOT_CREATE = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_CANNOT_MOUNT = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    threading.Thread(target=_note_endings, daemon=True).start()
    stuck_since: dict[str, float] = {}
    while True:
        try:
            stuck_since = _look(stuck_since)
        except (OSError, ValueError) as error:
            say(f"cannot reach the cluster: {error}")
        time.sleep(_POLL_SECONDS)


def _note_endings() -> None:
    """Each watch begins with every Job that there is."""
    noted: dict[str, Object] = {}  # by the Job's uid, so that a note which has moved to the volume does not come back
    while True:
        try:
            with _open(
                f"apis/batch/v1/jobs?labelSelector={layout.RUN_LABEL}&watch=1&timeoutSeconds=300", 330
            ) as events:
                for event in map(json.loads, events):
                    if event["type"] == "DELETED":
                        noted.pop(event["object"]["metadata"]["uid"], None)
                    elif event["type"] != "ERROR":
                        _note_ending(event["object"], noted)
        except (OSError, ValueError, HTTPException) as error:
            say(f"cannot follow the Jobs: {error}")
            time.sleep(_POLL_SECONDS)


def _note_ending(job: Object, noted: dict[str, Object]) -> None:
    metadata, labels = job["metadata"], job["spec"]["template"]["metadata"].get("labels", {})
    is_ours = labels.get(layout.WATCHED_LABEL) == os.environ["TFEKS_WATCHES"]
    if is_ours and "deletionTimestamp" not in metadata and ledger.is_cut_short(job):
        pods = _call(f"api/v1/pods?labelSelector=batch.kubernetes.io/controller-uid={metadata['uid']}")["items"]
        if noted.get(metadata["uid"]) != (ending := ledger.ending(job, pods)):
            note = {ledger.END + metadata["name"]: json.dumps(ending)}
            _call(f"api/v1/configmaps/{os.environ['TFEKS_LEDGER']}", {"data": note})
            noted[metadata["uid"]] = ending


def _look(stuck_since: dict[str, float]) -> dict[str, float]:
    """Returns since when each pod has been pending on a node. The wait for a node is no fault."""
    pods = _call(f"api/v1/pods?labelSelector={layout.WATCHED_LABEL}={os.environ['TFEKS_WATCHES']}")["items"]
    now, pending = time.monotonic(), {}
    for pod in pods:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" in metadata:
            continue
        if phase == "Running" and metadata["annotations"].get(_IGNORED_FAILURES, "0") != "0":
            # The launcher bounds the restarts of a run that makes no progress.
            _call(f"api/v1/pods/{metadata['name']}", {"metadata": {"annotations": {_IGNORED_FAILURES: "0"}}})
        elif phase == "Pending" and pod["spec"].get("nodeName"):
            pending[metadata["uid"]] = since = stuck_since.get(metadata["uid"], now)
            limit = json.loads(metadata["annotations"][layout.WATCH_ANNOTATION])["start"]
            if now - since >= limit and (cause := _cause(pod)):
                _fail(pod, f"the pod {metadata['name']} did not start within {limit} s: {cause}")
    return pending


def _cause(pod: Object) -> str | None:
    """None while it may only be slow, as with a large image."""
    for container in ledger.containers(pod):
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason") in (*_CANNOT_PULL, *_CANNOT_CREATE):
            what = (
                f"pull the image {container['image']}" if waiting["reason"] in _CANNOT_PULL else "create its container"
            )
            return f"cannot {what} ({waiting.get('message', waiting['reason'])})"
    events = _call(f"api/v1/events?fieldSelector=involvedObject.uid={pod['metadata']['uid']}")["items"]
    if any(event["reason"] in ("Pulling", "Pulled") for event in events):  # the volumes were mounted before that
        return None
    failures = [event["message"] for event in events if event["reason"] in _CANNOT_MOUNT]
    return f"cannot mount a volume, or set up the network ({failures[-1]})" if failures else None


def _fail(pod: Object, reason: str) -> None:
    """Through the Job's deadline, as `tfeks stop` does."""
    owner = pod["metadata"]["ownerReferences"][0]
    job = _call(path := f"apis/batch/v1/jobs/{owner['name']}")
    annotations = job["metadata"].get("annotations", {})
    if job["metadata"]["uid"] != owner["uid"] or layout.ENDED_ANNOTATION in annotations or job["spec"].get("suspend"):
        return
    note = json.dumps({"failure": reason[:1000], "deadline": job["spec"]["activeDeadlineSeconds"]})
    _call(path, {"metadata": {"annotations": {layout.ENDED_ANNOTATION: note}}, "spec": {"activeDeadlineSeconds": 1}})
    say(f"{owner['name']} failed: {reason}")
    if name := json.loads(pod["metadata"]["annotations"][layout.WATCH_ANNOTATION])["notify"]:
        state = {"id": owner["name"], "status": "failed", "reason": reason}
        notify.post(name, Path(layout.SECRETS, name).read_text(), state)


def _call(path: str, patch: Object | None = None) -> Object:
    with _open(path, 20, patch) as answer:
        return dict(json.load(answer))


def _open(path: str, timeout: float, patch: Object | None = None) -> Any:
    """`path` leaves out the namespace, as in `api/v1/pods`."""
    group, _, rest = path.partition("v1/")
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    url = f"{server}/{group}v1/namespaces/{(_ACCOUNT / 'namespace').read_text()}/{rest}"
    headers = {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}"}  # read anew, as it is rotated
    headers["Content-Type"] = "application/merge-patch+json"
    request = Request(url, json.dumps(patch).encode() if patch else None, headers, method="PATCH" if patch else "GET")
    return urlopen(request, timeout=timeout, context=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt"))
