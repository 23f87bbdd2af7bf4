"""The rendered Job's containers as commands for this machine. Only addresses, mount roots and GPUs change."""

import base64
import json
import os
import re
import shlex
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from ...agent import layout
from ...config.pod_template import OWN_VOLUMES
from ...manifests import Manifest
from ...manifests.template import own_containers


@dataclass(frozen=True)
class LocalHost:
    """What this machine offers in place of the cluster."""

    python: Path
    data: Path
    datasets: dict[str, Path]
    secrets: dict[str, str]
    gpus: list[str]  # empty, or enough for every worker
    workdir: Path  # stands for the image's, when the code is in the image
    variables: dict[str, str] = field(default_factory=dict)  # what `python` needs to stand for the image
    options: str = "{}"  # as JSON, those of `tfeks run` that it was made from


@dataclass(frozen=True)
class Container:
    pod: int
    sidecar: bool
    command: list[str]
    environment: dict[str, str]
    workdir: Path
    message: Path  # stands for /dev/termination-log


def containers(
    job: Manifest, objects: list[Manifest], host: LocalHost, ports: dict[str, int], root: Path
) -> list[Container]:
    """Lays the pods' files out under `root`."""
    pod = job["spec"]["template"]["spec"]
    _write_files(pod, objects, root)
    _write_python(host.python, root / "bin")
    (root / "datasets").mkdir()
    for name, folder in host.datasets.items():
        (root / "datasets" / name).symlink_to(folder)
    shared = {
        **{name: value for name, value in os.environ.items() if name != "TF_CONFIG" and not name.startswith("TFEKS_")},
        "PATH": os.pathsep.join([str(root / "bin"), str(host.python.parent), os.environ.get("PATH", os.defpath)]),
        **host.variables,
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "TFEKS_LOCAL_PORTS": json.dumps(ports),
        "TFEKS_LOCAL_OWNER": str(os.getpid()),
    }
    submission, result = str(uuid.uuid4()), []
    for index in range(job["spec"]["parallelism"]):
        scratch = root / f"pod-{index}"
        scratch.mkdir()
        roots = {layout.DATA: host.data, layout.DATASETS: root / "datasets", layout.SCRATCH: scratch}
        roots |= {path: root / path.lstrip("/") for path in (layout.LAUNCHER, layout.CONFIG)}
        fields = {"job-completion-index": str(index), "controller-uid": submission}
        for container in own_containers(pod):
            count = int(container["resources"]["limits"].get("nvidia.com/gpu", 0))
            gpus = host.gpus[index * count : (index + 1) * count]
            message = scratch / f"tfeks-{container['name']}.message"
            message.touch()
            given = {entry["name"]: _value(entry, roots, fields, host) for entry in container["env"]}
            environment = shared | {name: value for name, value in given.items() if value is not None}
            environment |= {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "TFEKS_LOCAL_GPUS": str(len(gpus))}
            environment["TFEKS_LOCAL_MESSAGE"] = str(message)
            command = [str(host.python), *(_moved(word, roots) for word in container["command"][1:])]
            result.append(Container(index, "restartPolicy" in container, command, environment, host.workdir, message))
    return result


def _write_files(pod: Manifest, objects: list[Manifest], root: Path) -> None:
    config_maps = {item["metadata"]["name"]: item for item in objects if item["kind"] == "ConfigMap"}
    paths = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    for volume in (each for each in pod["volumes"] if OWN_VOLUMES.fullmatch(each["name"])):
        for source in volume.get("projected", {}).get("sources", ()):
            config_map, folder = config_maps[source["configMap"]["name"]], root / paths[volume["name"]].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            moved = {item["key"]: item["path"] for item in source["configMap"].get("items", ())}
            for name, text in config_map.get("data", {}).items():
                path = folder / moved.get(name, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            for name, encoded in config_map.get("binaryData", {}).items():
                (folder / name).write_bytes(base64.b64decode(encoded))


def _write_python(python: Path, folder: Path) -> None:
    """Scripts rather than symlinks, which would lose a virtual environment."""
    folder.mkdir()
    for name in ("python", "python3"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n', encoding="utf-8")
        (folder / name).chmod(0o755)


def _value(entry: Manifest, roots: dict[str, Path], fields: dict[str, str], host: LocalHost) -> str | None:
    """None for what a pod template takes from the cluster. This machine's variable of that name then applies."""
    ours = entry["name"].startswith("TFEKS_")
    if "valueFrom" not in entry:
        value: str = entry.get("value", "").replace("$$", "$")  # as the kubelet does
        return _moved(value, roots) if ours else value
    if ours:
        return fields[re.split(r"[/']", entry["valueFrom"]["fieldRef"]["fieldPath"])[-2]]
    return host.secrets.get(entry["name"])


def _moved(text: str, roots: dict[str, Path]) -> str:
    for path, folder in roots.items():
        if text == path or text.startswith(path + "/"):
            return str(folder) + text.removeprefix(path)
    return text
