import json
import subprocess

import yaml

from tests.cli.support import tfeks
from tests.pull_request.support import HOSTILE, STACK, prose, step


def comment(tmp_path, content: str | None, **training) -> subprocess.CompletedProcess[str]:
    (tmp_path / "Pulumi.yaml").write_text("name: tfeks\nruntime: python\n")
    stack = {"aws:region": "us-east-1", "tfeks:training": {"source": False, **training}}
    (tmp_path / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": stack}))
    if content is not None:
        (tmp_path / "preview.json").write_text(content)
    return tfeks("comment", "-C", tmp_path, "-s", "dev", tmp_path / "preview.json")


def test_pulumis_errors_go_to_the_log_and_not_into_the_comment(tmp_path):
    errors = [{"severity": "error", "message": "bad token hunter2"}]
    done = comment(tmp_path, json.dumps({"steps": [step("same", STACK, {}, {})], "diagnostics": errors}))
    assert done.returncode == 1
    assert "The preview failed" in done.stdout
    assert "hunter2" not in done.stdout
    assert "hunter2" in done.stderr


def test_bad_configuration_is_listed_as_text(tmp_path):
    done = comment(tmp_path, "", strategy=HOSTILE)
    assert done.returncode == 2
    assert "training.strategy" in done.stdout
    assert "everyone" not in prose(done.stdout)


def test_missing_file_is_a_usage_error(tmp_path):
    done = comment(tmp_path, None)
    assert (done.returncode, done.stdout) == (2, "")
