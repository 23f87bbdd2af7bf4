"""Writes tests/fixtures/states: what the real engine stored when an earlier release made each of these stacks.

python -m tests.engine.record_states NAME...

Left out are what leads to the test's own cluster, and ConfigMap entries that hold code.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.cluster.harness.settings import CONTEXT
from tests.engine import released
from tests.engine.control_plane import ControlPlane
from tests.engine.project import REPOSITORY, Project
from tests.infra.edits import BASE
from tests.support import merged

SET_UP = {
    "training": {
        "budgetUsd": 50,
        "backoffLimit": 9,
        "restartPolicy": "OnFailure",
        "timeouts": {"total": "48h"},
        "worker": {"replicas": 2},
        "parameterServer": {"resources": {"limits": {"memory": "3Gi"}}},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "imagePullSecrets": ["registry"],
        "secretEnv": {"TOKEN": "made-up value"},
        "sweep": {"decay": [1]},
    },
    "storage": {"datasets": {"images": "s3://bucket/train"}},
}
ON_A_CLAIM = {"cluster": {"existing": {"context": CONTEXT}, "namespace": "default"}, "storage": {"claimName": "mine"}}
STACKS = {
    "0.1-plain": BASE,
    "0.1-set-up": merged(BASE, SET_UP),
    "0.1-on-a-claim": merged(BASE, ON_A_CLAIM),
    "0.2-plain": BASE,
}


def trimmed(outputs: dict) -> dict:
    if "__inputs" not in outputs:
        return {key: value for key, value in outputs.items() if key not in ("certificateAuthority", "endpoint")}
    item = outputs["__inputs"]
    if item.get("kind") == "ConfigMap" and "data" in item:
        item["data"] = {key: text for key, text in item["data"].items() if not key.endswith(".py")}
    return {"__inputs": item}


def revealed(value):
    if isinstance(value, list):
        return [revealed(each) for each in value]
    if not isinstance(value, dict):
        return value
    return json.loads(value["plaintext"]) if "plaintext" in value else {key: revealed(value[key]) for key in value}


def record(name: str, folder: Path) -> dict:
    release = name.partition("-")[0]
    config = {"aws:region": "us-west-2"} | {f"tfeks:{key}": value for key, value in STACKS[name].items()}
    with ControlPlane(folder) as cluster:
        project = Project(folder / "project", cluster=cluster)
        project.env["KUBECONFIG"] = str(cluster.kubeconfig)
        released.init(project, release)
        project.configure(config)
        with released.installed(project, release):
            project.up()
        outputs = {key: value for key, value in project.outputs().items() if key not in ("kubeconfig", "connection")}
        stored = json.loads(project.pulumi("stack", "export", "--show-secrets").stdout)["deployment"]["resources"]
    resources = {
        each["urn"]: {"type": each["type"], "outputs": trimmed(revealed(each.get("outputs", {})))}
        for each in stored
        if each["type"].startswith(("aws:", "kubernetes:"))
    }
    return {"config": config, "outputs": outputs, "resources": resources}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            text = json.dumps(record(name, Path(folder)), sort_keys=True)
        (REPOSITORY / f"tests/fixtures/states/{name}.json").write_text(text + "\n")
