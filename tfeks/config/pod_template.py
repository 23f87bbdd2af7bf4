"""What `training.podTemplate` may hold. docs/reference/configuration.md has the rules; manifests/template.py merges it.

Below a field that is allowed as a whole, such as an affinity, the API server does the checking.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..agent import layout
from . import fields as f
from . import values
from .problems import unknown_key

Keys = tuple[str | int, ...]
WORKER, SERVER = CONTAINERS = ("worker", "parameter-server")
OWN_VOLUMES = re.compile(r"data|tfeks-data|scratch|shm|pod|config|code|origin|dataset-[0-9a-f]{8}")
OWN_KEYS = re.compile(
    r"(tfeks\.io|batch\.kubernetes\.io|kueue\.x-k8s\.io|container\.apparmor\.security\.beta\.kubernetes\.io)/.*"
    r"|app\.kubernetes\.io/(managed-by|component)|job-name|controller-uid"
    r"|cluster-autoscaler\.kubernetes\.io/safe-to-evict"
)
_OWN_FOLDERS = (layout.DATA, layout.DATASETS, layout.SCRATCH, "/dev/shm", "/dev/termination-log")
_OWN_TREES = ("/tfeks", f"{layout.DATA}/runs", f"{layout.DATA}/.tfeks", *(f"/tmp/tfeks-{each}" for each in CONTAINERS))
_RESTRICTED = "is not allowed at the namespace's `restricted` security level. Remove it."


class Context(NamedTuple):
    """The run's other keys, as far as a template can clash with them."""

    variables: Collection[str] = ()
    has_source: bool = False
    servers: int = 1


class Checked(NamedTuple):
    template: dict[str, Any]  # without what was refused
    refusals: list[tuple[Keys, str]]  # none quotes a value, which may be a secret


class _Map(NamedTuple):
    """Of keys that the user chooses."""

    key: Callable[[Any], Any]
    value: Callable[[Any], Any]


class _Items(NamedTuple):
    """A list of maps."""

    schema: dict[str, Any]
    required: tuple[str, ...] = ()
    whole: bool = True  # an item means nothing without its refused part


def _only(*allowed: Any, otherwise: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if (value := values.hyperparameter(value)) not in allowed:
            raise ValueError(otherwise)
        return value

    return parse


def _a(kind: type, name: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"is not {name}.")
        return value

    return parse


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _typed(annotation: Any) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        try:
            return _adapter(annotation).validate_python(value)
        except ValidationError as error:
            raise ValueError(str(error.errors()[0]["ctx"]["error"])) from None

    return parse


def _label_key(key: Any) -> Any:
    if OWN_KEYS.fullmatch(key):
        raise ValueError("belongs to tfeks or to Kubernetes. Remove it.")
    return _typed(f.LabelKey)(key)


def _resource(name: str) -> str:
    if name in ("cpu", "memory", "nvidia.com/gpu"):
        raise ValueError("decides which nodes a run needs. Set it in worker.resources or worker.gpus.")
    return name


def _quantity(value: Any) -> str:
    values.quantity(value)
    return values.text(value)


def _volume_name(value: Any) -> Any:
    if OWN_VOLUMES.fullmatch(name := _typed(f.Label)(value)):
        raise ValueError("is the name of one of tfeks's own volumes. Use another.")
    return name


def in_the_way_of(path: str) -> str | None:
    """The folder of tfeks's that a mount at `path` would hide or disturb."""
    hides = [own for own in (*_OWN_FOLDERS, *_OWN_TREES) if f"{own}/".startswith(f"{path.rstrip('/')}/")]
    return next(iter(hides + [tree for tree in _OWN_TREES if path.startswith(f"{tree}/")]), None)


def _mount_path(value: Any) -> str:
    path = posixpath.normpath("/" + values.text(value).lstrip("/"))
    if own := in_the_way_of(path):
        raise ValueError(f"is in the way of {own}, which tfeks mounts. Use another folder, such as one in /mnt.")
    return path


def _variable(value: Any) -> Any:
    name = values.text(value)
    if name in ("TF_CONFIG", "NVIDIA_VISIBLE_DEVICES") or name.startswith("TFEKS_"):
        raise ValueError("is set by tfeks. Remove the variable.")
    return name


def _instead(advice: str) -> Callable[[Any], Any]:
    return _only(otherwise=f"is set by tfeks. {advice}")


_MAP, _LIST, _text = _a(dict, "a map of keys to values"), _a(list, "a list"), values.text
_OFF = _only(False, otherwise=_RESTRICTED)
_USER = _only(1000, otherwise="must be 1000, which owns the files on the volume. Remove it.")
_BREAKS = "would keep the launcher from working. Remove it."
_PROFILE = {"type": _only("RuntimeDefault", "Localhost", otherwise=_RESTRICTED), "localhostProfile": _text}
_IDENTITY = {
    **dict.fromkeys(("runAsUser", "runAsGroup"), _USER),
    **dict.fromkeys(("seccompProfile", "appArmorProfile"), _PROFILE),
    "runAsNonRoot": _only(True, otherwise=_RESTRICTED),
    "seLinuxOptions": {"level": _text} | dict.fromkeys(("user", "role", "type"), _only(otherwise=_RESTRICTED)),
}
_MOUNT = {"name": _text, "mountPath": _mount_path, "subPath": _text, "subPathExpr": _text, "readOnly": values.boolean}
_PORT = {"name": _text, "containerPort": values.integer(1, 65535), "protocol": _text}
_CONTAINER = {
    "env": _Items({"name": _variable, "value": _text, "valueFrom": _MAP}, ("name",)),
    "envFrom": _Items({"prefix": _text, "configMapRef": _MAP, "secretRef": _MAP}),
    "volumeMounts": _Items(_MOUNT | {"mountPropagation": _text, "recursiveReadOnly": _text}, ("name", "mountPath")),
    "workingDir": _text,
    "imagePullPolicy": values.one_of("Always", "IfNotPresent", "Never"),
    "ports": _Items(_PORT | {"hostPort": _only(0, otherwise=_RESTRICTED)}, ("containerPort",)),
    "resources": dict.fromkeys(("requests", "limits"), _Map(_resource, _quantity)),
    "securityContext": {
        **_IDENTITY,
        **dict.fromkeys(("privileged", "allowPrivilegeEscalation"), _OFF),
        "procMount": _only("Default", otherwise=_RESTRICTED),
        "readOnlyRootFilesystem": values.boolean,
        "capabilities": {"add": _only([], ["NET_BIND_SERVICE"], otherwise=_RESTRICTED), "drop": _LIST},
    },
}
_OWN_CONTAINER = {
    **_CONTAINER,
    "name": _only(*CONTAINERS, otherwise=f"must be {WORKER} or {SERVER}. A further container goes in initContainers."),
    "image": _instead("Use training.image."),
    **dict.fromkeys(("command", "args"), _instead("Use training.command.")),
    **dict.fromkeys(
        ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "restartPolicy", "stdin", "tty"),
        _only(False, otherwise=_BREAKS),
    ),
    **dict.fromkeys(("terminationMessagePath", "terminationMessagePolicy"), _only(otherwise=_BREAKS)),
}
_INIT_CONTAINER = {
    **_CONTAINER,
    **dict.fromkeys(("command", "args"), values.texts),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe", "lifecycle"), _MAP),
    "name": _typed(f.Label),
    "image": _typed(f.Image),
    "restartPolicy": values.one_of("Always"),
    "resources": dict.fromkeys(
        ("requests", "limits"), _Map(_only("cpu", "memory", otherwise="is for workers."), _quantity)
    ),
}
_VOLUME_KINDS = ("persistentVolumeClaim", "secret", "configMap", "emptyDir", "projected", "downwardAPI", "csi")
_VOLUME = {
    "name": _volume_name,
    **dict.fromkeys((*_VOLUME_KINDS, "ephemeral", "image"), _MAP),
    **dict.fromkeys(
        (
            "hostPath",
            "nfs",
            "gitRepo",
            "awsElasticBlockStore",
            "gcePersistentDisk",
            "azureFile",
            "cephfs",
            "flexVolume",
        ),
        _only(otherwise="is not allowed at the `restricted` security level. Mount it through a claim."),
    ),
}
_SPEC = {
    "containers": _Items(_OWN_CONTAINER, ("name",), whole=False),
    "initContainers": _Items(_INIT_CONTAINER, ("name", "image"), whole=False),
    "volumes": _Items(_VOLUME, ("name",)),
    "affinity": dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), _MAP),
    "nodeSelector": _Map(_label_key, _typed(f.LabelValue)),
    "securityContext": _IDENTITY
    | {"fsGroup": _USER, "supplementalGroups": _LIST, "sysctls": _only([], otherwise=_RESTRICTED)},
    "automountServiceAccountToken": values.boolean,
    "enableServiceLinks": values.boolean,
    "dnsConfig": _MAP,
    "dnsPolicy": _only("ClusterFirst", otherwise="would keep the pods from finding each other. Remove it."),
    **dict.fromkeys(("tolerations", "topologySpreadConstraints", "imagePullSecrets", "hostAliases"), _LIST),
    **dict.fromkeys(("serviceAccountName", "priorityClassName", "runtimeClassName", "schedulerName"), _text),
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), _OFF),
    **dict.fromkeys(
        ("hostname", "subdomain", "setHostnameAsFQDN", "shareProcessNamespace", "terminationGracePeriodSeconds"),
        _only(otherwise=_BREAKS),
    ),
    "nodeName": _only(otherwise="would bypass the scheduler. Use nodeSelector."),
    "restartPolicy": _instead("Use training.restartPolicy."),
    "activeDeadlineSeconds": _instead("Use training.timeouts.total."),
}
_SCHEMA = {
    "metadata": {"labels": _Map(_label_key, _typed(f.LabelValue)), "annotations": _Map(_label_key, _text)},
    "spec": _SPEC,
}


def check(given: dict[str, Any], context: Context | None = None) -> Checked:
    refusals: list[tuple[Keys, str]] = []
    template = _walk(given, _SCHEMA, (), refusals) or {}
    for keys, reason in list(_clashes(template.get("spec", {}), context or Context())):
        refusals.append((("spec", *keys), reason))
        holder = template["spec"]
        for key in keys[:-1]:
            holder = holder[key]
        holder[keys[-1]] = None
    return Checked(_without_holes(template), refusals)


def _walk(value: Any, schema: Any, keys: Keys, refusals: list[tuple[Keys, str]]) -> Any:
    """What is refused becomes None, so that the indexes of a list stay as the user sees them."""
    try:
        if value is None:
            return None
        if isinstance(schema, _Items):
            return [_item(item, schema, (*keys, at), refusals) for at, item in enumerate(_LIST(value))]
        if isinstance(schema, _Map):
            named = {key: item for key, item in _MAP(value).items() if _walk(key, schema.key, (*keys, key), refusals)}
            return {key: _walk(item, schema.value, (*keys, key), refusals) for key, item in named.items()}
        if isinstance(schema, dict):
            refusals += [((*keys, key), unknown_key(key, schema)) for key in _MAP(value) if key not in schema]
            return {key: _walk(value[key], schema[key], (*keys, key), refusals) for key in value if key in schema}
        return schema(value)
    except ValueError as error:
        refusals.append((keys, str(error)))
        return None


def _item(value: Any, items: _Items, keys: Keys, refusals: list[tuple[Keys, str]]) -> Any:
    before = len(refusals)
    item = _walk(value, items.schema, keys, refusals)
    if item is None:
        return None
    refusals += [((*keys, key), "is required. Add it.") for key in items.required if value.get(key) is None]
    incomplete = any(item.get(key) is None for key in items.required) or (items.whole and len(refusals) > before)
    return None if incomplete else item


def _clashes(spec: dict[str, Any] | None, context: Context) -> Iterator[tuple[Keys, str]]:
    def present(holder: dict[str, Any] | None, key: str) -> list[tuple[int, dict[str, Any]]]:
        return [(at, item) for at, item in enumerate((holder or {}).get(key) or ()) if item]

    def repeats(holder: dict[str, Any] | None, key: str, field: str, *keys: str | int) -> Iterator[tuple[Keys, str]]:
        last = {item[field]: at for at, item in present(holder, key)}
        reason = f"has the same {field} as a later entry. Remove one."
        yield from (((*keys, key, at), reason) for at, item in present(holder, key) if last[item[field]] != at)

    volumes = {item["name"] for _, item in present(spec, "volumes")} | {"data", "scratch", "shm"}
    for kind in ("containers", "initContainers"):
        for at, container in present(spec, kind):
            own = kind == "containers"
            for number, mount in present(container, "volumeMounts"):
                if mount["name"] not in volumes:
                    yield (kind, at, "volumeMounts", number), "names no volume of the template. Add it, or remove this."
            for number, variable in present(container, "env"):
                if own and variable["name"] in context.variables:
                    yield (kind, at, "env", number), "is also in training.env or secretEnv. Remove one."
            if own and container.get("workingDir") and context.has_source:
                yield (kind, at, "workingDir"), "has no effect: tasks start in the code's folder. Set `source: false`."
            yield from repeats(container, "env", "name", kind, at)
            yield from repeats(container, "volumeMounts", "mountPath", kind, at)
            if own and container["name"] == SERVER and not context.servers:
                yield (kind, at), "is for parameter servers, and this strategy has none. Remove it."
            if not own and container["name"] in (*CONTAINERS, layout.DATA_CONTAINER):
                yield (kind, at), "has the name of one of tfeks's containers. Put it in `containers`, or rename it."
    for key in ("containers", "initContainers", "volumes"):
        yield from repeats(spec, key, "name")


def _without_holes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_holes(item) for key, item in value.items() if item is not None}
    return [_without_holes(item) for item in value if item is not None] if isinstance(value, list) else value


def inputs(template: dict[str, Any]) -> dict[str, Any]:
    """The parts that decide what a script reads, and so belong in the run's id."""
    spec, read = template.get("spec", {}), ("env", "envFrom", "volumeMounts", "workingDir")
    parts = {key: spec.get(key) for key in ("volumes", "initContainers")}
    parts |= {each["name"]: {key: each[key] for key in read if each.get(key)} for each in spec.get("containers", ())}
    return {key: value for key, value in parts.items() if value}


def secret_variables(template: dict[str, Any]) -> list[str]:
    variables = [
        each for container in template.get("spec", {}).get("containers", ()) for each in container.get("env", ())
    ]
    return [each["name"] for each in variables if "secretKeyRef" in each.get("valueFrom", ())]
