"""Merges the user's `podTemplate`, which config/pod_template.py has checked, into a run's pods."""

from typing import Any

from ..config.pod_template import CONTAINERS
from .common import Manifest, restricted_container


def apply(pod: Manifest, template: Manifest) -> Manifest:
    added = dict(template.get("spec", {}))
    changes = {each["name"]: each for each in added.pop("containers", ())}
    first = [_merged({"securityContext": restricted_container()}, each) for each in added.pop("initContainers", ())]
    result: Manifest = _merged(pod, {**template, "spec": added})
    for kind, before in (("initContainers", first), ("containers", [])):
        own = [_merged(each, changes.get(each["name"], {})) for each in pod["spec"].get(kind, ())]
        if before or own:
            result["spec"][kind] = before + own
    return result


def own_containers(spec: Manifest) -> list[Manifest]:
    """Those of a pod's spec that run a launcher, without any that the template has added."""
    return [each for each in (*spec.get("initContainers", ()), *spec["containers"]) if each["name"] in CONTAINERS]


def _merged(ours: Any, theirs: Any) -> Any:
    """Maps merge, and lists grow."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: _merged(ours.get(key), value) for key, value in theirs.items()}
    if isinstance(ours, list) and isinstance(theirs, list):
        return ours + [item for item in theirs if item not in ours]
    return theirs
