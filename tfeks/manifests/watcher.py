"""The namespace's watcher, and what a run's pods tell it. agent/watcher.py says what it does."""

import json

from ..agent import contents, layout
from ..catalog import versions
from ..config import PlatformInfo, RunSpec
from . import files, team
from .common import (
    AWAIT_CREATION,
    COMPONENT_LABEL,
    GROUP_LABEL,
    Server,
    annotated,
    grant,
    manifest,
    mount,
    restricted_container,
    restricted_pod,
    rule,
)
from .identity import Run, digest
from .namespace import SECRET

_MOST_TRIAL_BYTES = 1000  # the ledger gets them if the run never starts
_BEFORE_REQUEUE_SECONDS = 13 * 60  # Kueue would put the run back in the queue after 15 minutes, again and again


def _name(platform: PlatformInfo) -> str:
    return f"tfeks-watcher{platform.suffix}"


def pod_metadata(spec: RunSpec, run: Run) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and annotations of a run's pods."""
    start = spec.training.timeouts.start
    note = {
        "start": min(start, _BEFORE_REQUEUE_SECONDS) if spec.platform.queue else start,
        "notify": spec.training.notify,
        "trial": run.trial if len(json.dumps(run.trial)) <= _MOST_TRIAL_BYTES else {},
        **({"sweep": run.sweep._asdict()} if run.sweep else {}),
    }
    return {layout.WATCHED_LABEL: _name(spec.platform)}, {layout.WATCH_ANNOTATION: json.dumps(note)}


def watcher_objects(platform: PlatformInfo) -> Server:
    name, namespace = _name(platform), platform.namespace
    ledger = team.submitted_runs(platform)["metadata"]["name"]
    data = files.as_data(contents.source("watcher"))
    code = manifest("v1", "ConfigMap", f"{name}-{digest(data)}", namespace, data=data, immutable=True)
    container = {
        "name": "watcher",
        "image": versions.TRANSFER_IMAGE,  # not the training image, which may be the one that cannot be pulled
        "command": ["python3", "-I", "-B", f"{layout.LAUNCHER}/{layout.MAIN}", "watcher"],
        "env": [{"name": "TFEKS_WATCHES", "value": name}, {"name": "TFEKS_LEDGER", "value": ledger}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}},
        "securityContext": restricted_container(),
        "volumeMounts": [
            mount("code", layout.LAUNCHER, read_only=True),
            mount("secrets", layout.SECRETS, read_only=True),
        ],
    }
    pod = {
        **restricted_pod(()),
        **({} if platform.existing else {"nodeSelector": {GROUP_LABEL: "system"}}),
        "serviceAccountName": name,
        "automountServiceAccountToken": True,
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
        "volumes": [
            {"name": "code", "projected": {"sources": [files.projection(code)]}},
            {"name": "secrets", "secret": {"secretName": SECRET + platform.suffix, "optional": True}},  # for `notify`
        ],
    }
    labels = {COMPONENT_LABEL: name}
    body = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    rules = [rule("", "pods", "list patch"), rule("", "events", "list"), rule("batch", "jobs", "get list watch patch")]
    rules.append(rule("", "configmaps", "get patch") | {"resourceNames": [ledger]})
    access = grant(name, namespace, rules, {"kind": "ServiceAccount", "name": name, "namespace": namespace})
    deployment = annotated(manifest("apps/v1", "Deployment", name, namespace, spec=body), AWAIT_CREATION)
    return Server([manifest("v1", "ServiceAccount", name, namespace), *access, code], deployment, [])
