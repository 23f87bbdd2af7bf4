"""What the server's Deployment, autoscaler and pods say about it."""

from ...manifests import Manifest, serving
from ...manifests.common import COMPONENT_LABEL
from ..base import Serving
from . import pending
from .api import Api


def status(api: Api, name: str) -> Serving | None:
    if (deployment := api.get(f"deployments/{name}")) is None:
        return None
    scaler = api.get(f"horizontalpodautoscalers/{name}") or {}
    pods = [pod for pod in _pods(api) if pod["metadata"]["labels"][COMPONENT_LABEL] == name]
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    ready = [pod for pod in pods if pending.is_ready(pod)]
    events = api.items("events") if len(ready) < len(pods) or not pods else []
    causes = [pending.explain(pod, events).text for pod in pods if pod not in ready]
    run, replicas, measured = (
        _run(deployment["spec"]["template"]),
        deployment["spec"]["replicas"],
        scaler.get("status", {}),
    )
    uses = [each.get("resource", {}).get("current", {}) for each in measured.get("currentMetrics") or ()]
    if ready and any(each["reason"] == "FailedGetResourceMetric" for each in measured.get("conditions", ())):
        causes.append("the autoscaler has no CPU figures. If that lasts for minutes, check metrics-server.")
    return Serving(
        run=run,
        ready=sum(_run(pod) == run for pod in ready),
        replicas=replicas,
        min_replicas=scaler.get("spec", {}).get("minReplicas", replicas),
        max_replicas=scaler.get("spec", {}).get("maxReplicas", replicas),
        cpu_percent=next((each.get("averageUtilization") for each in uses), None),
        earlier_runs=sorted({_run(pod) for pod in ready} - {run}),
        notes=list(dict.fromkeys(causes)),
    )


def served_runs(api: Api, name: str) -> set[str]:
    """With those that are being rolled over, and those of other stacks in the namespace."""
    deployment = api.get(f"deployments/{name}")
    return {_run(pod) for pod in (*_pods(api), *([deployment["spec"]["template"]] if deployment else []))}


def _pods(api: Api) -> list[Manifest]:
    pods = api.items("pods", labelSelector=serving.RUN_LABEL)
    return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]


def _run(pod: Manifest) -> str:
    return str(pod["metadata"]["labels"][serving.RUN_LABEL])
