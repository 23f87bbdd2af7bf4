"""Which files the pods get."""

import ast
import json
import subprocess
import sys

import pytest

from tests.support import REPOSITORY
from tfeks.agent import contents
from tfeks.config import parse
from tfeks.manifests import build
from tfeks.strategies import STRATEGIES

PODS = {name: contents.of_run(name) for name in STRATEGIES} | {name: [name] for name in ("watcher", "transfer")}
FRAMEWORKS = {"jax", "keras", "numpy", "tensorflow"}
APPLY_LIMIT = 256 * 1024  # of the annotation into which `kubectl apply` copies an object


def test_every_file_of_the_agent_goes_to_some_pod():
    shipped = {path for part in contents.PARTS for path in contents.source(part)}
    present = {str(path.relative_to(REPOSITORY)) for path in (REPOSITORY / "tfeks/agent").rglob("*.py")}
    assert present - shipped == {"tfeks/agent/contents.py"}


@pytest.mark.parametrize("part", contents.PARTS)
def test_pods_get_python_3_9_with_only_the_standard_library(part):
    imported = set()
    for source in contents.source(part).values():
        for node in ast.walk(ast.parse(source, feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    allowed = {
        *sys.stdlib_module_names,
        "tfeks",
        "tfeks_imports",
        "tfeks_seeds",
        *(FRAMEWORKS if "keras" in part else ()),
    }
    assert "typing" in imported
    assert {name.split(".")[0] for name in imported} <= allowed


@pytest.mark.parametrize("pod", PODS)
def test_a_pod_has_all_that_its_files_import(tmp_path, pod):
    files = [(path, text) for part in PODS[pod] for path, text in contents.source(part).items()]
    assert len(files) == len(dict(files))  # a projected volume refuses a path twice
    for path, text in files:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    modules = [path[:-3].replace("/", ".").removesuffix(".__init__") for path, _ in files if "/hooks/" not in path]
    subprocess.run([sys.executable, "-S", "-E", "-c", f"import {', '.join(modules)}"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_config_map_has_room_to_grow_within_what_kubectl_apply_allows(strategy):
    workload = build(parse({"training": {"strategy": strategy, "source": False}}, REPOSITORY, "us-west-2"))
    sizes = [
        len(json.dumps(each)) for each in (*workload.files, *workload.watcher.supporting) if each["kind"] == "ConfigMap"
    ]
    assert len(sizes) >= 3
    assert max(sizes) <= 0.75 * APPLY_LIMIT
