"""A Job that exists keeps its pod template and its launcher until the user changes the run's settings.

Kubernetes cannot edit a Job's pods, so Pulumi would replace the Job after every upgrade of tfeks. That would boot
nodes for a finished run, and give a failed one new retries and a new budget. `ignore_changes` is no help: it would
also apply to the replacements that the user wants, and it would not keep the ConfigMaps that the old Job mounts.
"""

from dataclasses import dataclass
from typing import Any

from tfeks.config import RunSpec, needs, share, values
from tfeks.config.pod_template import OWN_VOLUMES
from tfeks.manifests import Manifest, Run, RunObjects, queue
from tfeks.manifests.common import RUN_LABEL, annotated
from tfeks.manifests.identity import digest

from .. import migrations
from ..objects import address
from .state import Previous

SETTINGS = "tfeks.io/settings"


@dataclass(frozen=True)
class DeclaredRun:
    """A run's objects, and those that this update declares in their place."""

    objects: RunObjects
    job: Manifest
    own_files: list[Manifest]  # the ConfigMaps that only this Job mounts, but for the hyperparameters and the origin
    origin: Manifest | None
    earlier_files: list[Manifest]  # an earlier release's launcher and code, which other runs may mount too


def as_declared(spec: RunSpec, objects: RunObjects, previous: Previous) -> DeclaredRun:
    settings = _settings(spec, objects.run)
    job = annotated(objects.job, {SETTINGS: digest(settings)})
    old = previous.jobs.get(address(job))
    if old is None or not _can_stay(old, spec, settings, previous):
        return DeclaredRun(objects, job, [objects.launch], objects.origin, [])
    kept, labels = old["spec"], old["metadata"]["labels"]
    if not spec.platform.queue:  # the deadline follows the price and the number of the nodes that trials share
        kept = kept | {"activeDeadlineSeconds": job["spec"]["activeDeadlineSeconds"]}
    earlier = [previous.config_maps[name] for name in sorted(_mounted(old) - _mounted(job))]
    own = [each for each in earlier if RUN_LABEL in each["metadata"]["labels"]]
    return DeclaredRun(
        objects,
        # Kueue lets no running Job join a queue. A queued one keeps its share of the budget when a trial is added.
        job | {"metadata": job["metadata"] | {"labels": labels}, "spec": kept},
        own + [objects.launch] * (address(objects.launch) in _mounted(old)),
        objects.origin if address(objects.origin) in _mounted(old) else None,
        [each for each in earlier if each not in own],
    )


def shared_files(current: list[Manifest], runs: list[DeclaredRun]) -> list[Manifest]:
    earlier = [item for run in runs for item in run.earlier_files]
    return list({address(item): item for item in (*earlier, *current)}.values()) if runs else []


def _can_stay(job: Manifest, spec: RunSpec, settings: dict[str, Any], previous: Previous) -> bool:
    in_queue = job["metadata"]["labels"].get(queue.QUEUE_LABEL)
    if not _mounted(job) <= previous.config_maps.keys() or in_queue not in (None, queue.local_queue(spec)):
        return False
    if _is_too_large(job, spec):
        return False
    if noted := job["metadata"].get("annotations", {}).get(SETTINGS):
        return bool(noted == digest(settings))
    return migrations.has_same_settings(job, [previous.config_maps[name] for name in _mounted(job)], spec, settings)


def _is_too_large(job: Manifest, spec: RunSpec) -> bool:
    """Pods that were sized for larger nodes, or for a larger quota, could wait for ever."""
    asked = job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
    # With nothing spared, so that a release with a slightly different estimate replaces no Job.
    most = share.worker_resources(spec.training, spec.platform, spare=False).requests
    return values.millicores(asked["cpu"]) > most.cpu or values.size(asked["memory"]) > most.memory


def _settings(spec: RunSpec, run: Run) -> dict[str, Any]:
    """What the user has said about the pods. Defaults are left out, as an upgrade may add or change them.

    Jobs store the digest of this. So a key that is added here must be left out unless the user has set it.
    """
    return {
        "training": spec.training.pod_settings(),
        "trial": run.trial,
        "nodes": spec.placement.group,
        "volumes": [spec.platform.claim, spec.platform.single_node, spec.platform.datasets],
        **({"oneZone": True} if spec.placement.one_zone else {}),
        **({"efa": devices} if (devices := needs.efa_devices(spec.training, spec.pool)) else {}),
    }


def _mounted(job: Manifest) -> set[str]:
    volumes = job["spec"]["template"]["spec"]["volumes"]
    projections = [each["projected"] for each in volumes if "projected" in each and OWN_VOLUMES.fullmatch(each["name"])]
    names = [source["configMap"]["name"] for each in projections for source in each["sources"] if "configMap" in source]
    return {f"{job['metadata']['namespace']}/{name}" for name in names}
