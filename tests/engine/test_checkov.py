"""checkov on every Kubernetes object that tfeks makes. checkov.yaml has the accepted findings."""

import json
import os
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import yaml

from tests.tools import python_with
from tfeks.config import parse
from tfeks.manifests import addons, build, devices, transfer
from tfeks.manifests.namespace import secret

ACCEPTED = yaml.safe_load(Path(__file__).with_name("checkov.yaml").read_text())
EXEMPT = [(entry["check"], pattern) for entry in ACCEPTED for pattern in entry["objects"]]
EVERYTHING_ON = {
    "storage": {"datasets": {"images": "s3://bucket/images"}},
    "cluster": {"pools": {"big": {"instanceType": "p5.48xlarge", "efa": True}}},
    "training": {"name": "run", "data": ["images"], "secretEnv": {"TOKEN": "value"}},
    "tensorboard": {"enabled": True, "ingress": {"host": "tensorboard.example.com", "tlsSecret": "certificate"}},
    "serving": {"run": "run-1a2b3c4d", "ingress": {"host": "model.example.com", "tlsSecret": "certificate"}},
}


def objects() -> list[dict]:
    config = parse(EVERYTHING_ON, Path(), "us-west-2")
    return [
        *build(config).objects,
        secret(config),
        transfer.job(config.run.platform, "transfer"),
        *devices.plugins(config.platform),
        addons.autoscaler(config, "tfeks-dev"),
        *addons.autoscaler_access(),
        *addons.preview_access(),
        *addons.persistent_volumes(config, "fs-1::fsap-1", {"bucket": "us-west-2"}).values(),
    ]


def scan(folder: Path, manifests: list[dict]) -> set[tuple[str, str]]:
    # The JSON round trip keeps YAML anchors out.
    (folder / "objects.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(manifests))))
    options = [
        "--framework",
        "kubernetes",
        "--skip-download",
        "--skip-results-upload",
        "--soft-fail",
        "--output",
        "json",
    ]
    done = subprocess.run(
        [python_with("checkov==3.4.5").with_name("checkov"), "--directory", folder, *options],
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["summary"]["parsing_errors"] == 0
    return {(finding["check_id"], finding["resource"]) for finding in report["results"]["failed_checks"]}


def unexplained(findings: set[tuple[str, str]]) -> set[tuple[str, str]]:
    return {
        (check, name) for check, name in findings if not any(c == check and fnmatchcase(name, p) for c, p in EXEMPT)
    }


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    return scan(tmp_path_factory.mktemp("objects"), objects())


def test_every_finding_has_a_reason(findings):
    assert sorted(unexplained(findings)) == []
    assert all(entry["reason"] for entry in ACCEPTED)


def test_no_reason_outlives_its_finding(findings):
    assert [(c, p) for c, p in EXEMPT if not any(check == c and fnmatchcase(name, p) for check, name in findings)] == []


def test_reason_for_one_object_does_not_excuse_another(tmp_path):
    manifests = objects()
    job = next(item for item in manifests if item["kind"] == "Job")
    job["spec"]["template"]["spec"]["automountServiceAccountToken"] = True  # accepted for the autoscaler
    assert unexplained(scan(tmp_path, manifests)) == {("CKV_K8S_38", f"Job.training.{job['metadata']['name']}")}
