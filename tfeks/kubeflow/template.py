"""Makes one `podTemplate` out of what is left of the roles' templates."""

import posixpath
from typing import Any

from ..config import pod_template
from ..config.pod_template import Keys
from .manifest import Fields
from .secrets import Secrets

_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
_NODE_LABELS = (
    "kept, but the run never starts unless nodes have these labels. If they are another cluster's, remove them from "
    "podTemplate, and choose a `pool`."
)
_SECRET = "it seems to hold a secret. Add it to podTemplate, with the secret from a secretKeyRef."


def add(template: dict[str, Any], pod: Fields, main: Fields, name: str, secrets: Secrets, *, places: bool) -> None:
    """`main` becomes the container `name`. `places`: this role decides which nodes the pods go to."""
    _prepare(pod, main, secrets)
    spec = pod.within("spec")
    for key in () if places else _PLACEMENT:
        if spec.rest.get(key) != template.get("spec", {}).get(key):
            spec.drop(key, "this role runs in the workers' pods, and those go where the workers ask. Nothing to do.")
    for key in ("nodeSelector", "affinity") if places else ():
        if spec.rest.get(key) and (key == "nodeSelector" or "nodeSelectorTerms" in str(spec.rest[key])):
            spec.note(_NODE_LABELS, key)
    main.rest["name"] = name
    spec.rest["containers"] = [main.rest]
    checked = pod_template.check(_filled(pod.rest) or {})
    pod.rest.clear()

    def note(message: str, keys: Keys) -> None:
        if keys[:3] == ("spec", "containers", 0):
            main.note(message, *keys[3:])
        else:
            pod.note(message, *keys)

    for keys, reason in checked.refusals:
        advice = reason.replace("Remove it.", "Check that the script works without it.")
        note(f"left out: {'' if reason.startswith('unknown') else 'it '}{advice}", keys)
    for keys in _merge(template, checked.template, ()):
        note("left out: all roles share one pod template, and another has its own value. Edit podTemplate.", keys)


def _prepare(pod: Fields, main: Fields, secrets: Secrets) -> None:
    spec, metadata = pod.within("spec"), pod.within("metadata")
    spec.drop("restartPolicy", "Kubeflow ignores it too. Nothing to do.")
    for key in ("name", "namespace", "creationTimestamp"):
        metadata.drop(key, "tfeks names the pods. Nothing to do.")
    for pairs in (metadata.within("labels"), metadata.within("annotations")):
        for key in [key for key, value in pairs.rest.items() if secrets.is_one(key, str(value))]:
            pairs.drop(key, "it seems to hold a secret. If it does not, add it to podTemplate.")
    for other in spec.each("containers"):
        if other.rest is not main.rest:
            other.drop_all("a further container. Add it to podTemplate's initContainers, with restartPolicy: Always.")
    for item in (*spec.each("initContainers"), *spec.each("volumes")):
        if secrets.are_in(item.rest):
            item.drop_all(_SECRET)
    for port in main.each("ports"):
        if port.rest.get("name") in ("tfjob-port", "pytorchjob-port"):
            port.drop_all("tfeks picks the ports, and tells each task. Nothing to do.")
    mounts = [each for container in (main, *spec.each("initContainers")) for each in container.each("volumeMounts")]
    scratch = [each.rest.get("name") for each in spec.each("volumes") if "emptyDir" in each.rest]
    for mount in mounts:
        _move(mount, is_scratch=mount.rest.get("name") in scratch)
    for named in (*spec.each("volumes"), *mounts):
        if pod_template.OWN_VOLUMES.fullmatch(str(named.rest.get("name"))):
            named.rest["name"] = f"imported-{named.rest['name']}"


def _move(mount: Fields, *, is_scratch: bool) -> None:
    path = posixpath.normpath(str(mount.rest.get("mountPath")))
    if is_scratch and path in ("/dev/shm", "/tmp"):
        mount.drop_all(f"tfeks mounts an empty {path} itself. Nothing to do.")
    elif pod_template.in_the_way_of(path):
        mount.rest["mountPath"] = f"/mnt{path}"
        mount.note("moved into /mnt, as tfeks has its own folder there. Change the paths that the script uses.")


def _filled(value: Any) -> Any:
    """A list's items that were emptied become None, so that the others keep their indexes."""
    if isinstance(value, dict):
        return {key: _filled(item) for key, item in value.items()}
    return [None if item == {} else _filled(item) for item in value] if isinstance(value, list) else value


def _merge(ours: dict[str, Any], theirs: dict[str, Any], keys: Keys) -> list[Keys]:
    """Adds to `ours`, and returns where the two disagree."""
    clashes: list[Keys] = []
    for key, value in theirs.items():
        if key == "containers":
            [container] = value
            same = [each for each in ours.setdefault(key, []) if each["name"] == container["name"]]
            ours[key] += [] if same else [{}]
            clashes += _merge(same[0] if same else ours[key][-1], container, (*keys, key, 0))
        elif isinstance(value, dict) and isinstance(ours.get(key, {}), dict):
            clashes += _merge(ours.setdefault(key, {}), value, (*keys, key))
        elif isinstance(value, list) and isinstance(ours.get(key, []), list):
            taken = [_identity(item) for item in ours.setdefault(key, [])]
            new = [item for item in value if item not in ours[key]]
            ours[key] += [item for item in new if _identity(item) not in taken]
            clashes += [(*keys, key, str(_identity(item))) for item in new if _identity(item) in taken]
        elif ours.setdefault(key, value) != value:
            clashes.append((*keys, key))
    return clashes


def _identity(item: Any) -> Any:
    return item.get("mountPath", item.get("name", item)) if isinstance(item, dict) else item


def tidied(template: dict[str, Any]) -> dict[str, Any]:
    """Without the parts that say nothing."""

    def kept(part: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in part.items() if value not in ({}, [])}

    spec = template.get("spec", {})
    containers = [kept(each | {"resources": kept(each.get("resources", {}))}) for each in spec.get("containers", ())]
    spec = spec | {"containers": [each for each in containers if list(each) != ["name"]]}
    return kept({"metadata": kept(template.get("metadata", {})), "spec": kept(spec)})
