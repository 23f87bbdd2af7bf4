"""Builds Kubeflow manifests, and imports them."""

import json

import yaml

from tests.support import REPOSITORY, merged
from tfeks import kubeflow
from tfeks.config import parse

SPECS = {"TFJob": "tfReplicaSpecs", "PyTorchJob": "pytorchReplicaSpecs", "MPIJob": "mpiReplicaSpecs"}
IMAGE = "registry.example.com/team/trainer:7"


def role(replicas=1, pod=None, metadata=None, restart=None, **container):
    main = {"name": "main", "image": IMAGE, "command": ["python", "/app/train.py"]} | container
    template = {"metadata": metadata, "spec": {"containers": [main]} | (pod or {})}
    return {"replicas": replicas, "restartPolicy": restart, "template": template}


def job(kind="TFJob", spec=None, **roles):
    head = {"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": "birds"}}
    return merged(head | {"spec": {SPECS[kind]: roles or {"Worker": role(2)}}}, {"spec": spec or {}})


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def translate(folder, manifest, entrypoint=None):
    """The keys that are set, and the notes by their paths."""
    (folder / "job.yaml").write_text(manifest if isinstance(manifest, str) else json.dumps(manifest))
    _, keys, notes = kubeflow.translate(folder / "job.yaml", entrypoint)
    by_path = {}
    for path, message in notes:
        by_path[path] = by_path.get(path, "") + message
    return {key: value for key, value in keys.items() if value is not None}, by_path


def training(keys):
    """As `tfeks validate` reads the keys, for a cluster that has room for anything."""
    return parse({"cluster": {"existing": {"context": "any"}}, "training": keys}, REPOSITORY).training


def run_imported(local, manifest, *arguments):
    (local.directory / "job.yaml").write_text(yaml.safe_dump(manifest))
    imported = local.in_process("import", "job.yaml", *arguments)
    assert imported.returncode == 0, imported.stderr
    (local.directory / "run.yaml").write_text(imported.stdout)
    done = local.run("run.yaml")
    assert done.returncode == 0, done.stderr
    (run,) = (local.data / "runs").iterdir()
    return run
