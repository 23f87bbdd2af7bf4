"""Run ids and run directories of the first release. tests/infra/test_migrations.py has its Pulumi state."""

import json
import shutil

import pytest

from tests.support import REPOSITORY
from tfeks.config import parse
from tfeks.manifests import runs

RELEASED = REPOSITORY / "tests/fixtures/released"


@pytest.fixture
def released(local):
    """A project whose run was interrupted after step 2 of 4."""
    shutil.copytree(RELEASED / "project", local.directory, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "data", local.data)
    return local


def test_default_run_keeps_its_id():
    assert [run.id for run in runs(parse({}, REPOSITORY, "us-west-2").run)] == ["digits-6d665f93"]


def test_released_project_keeps_its_run_id(released):
    assert released.run_directory().path.name == "released-2bfd2636"


def test_status_reads_a_released_run_directory(released):
    (run,) = json.loads(released.tfeks("status", "--local", "--json").stdout)["runs"]
    assert (run["state"], run["attempts"], run["metrics"]) == ("stopped", 1, {"step": 2})


@pytest.mark.slow
def test_released_run_resumes_with_nothing_lost(released):
    run = released.run_directory()
    before, log = run.record, run.log("chief-0")
    assert released.run().returncode == 0
    assert [line["step"] for line in run.metrics] == [1, 2, 3, 4]
    assert (run.record["status"], run.record["attempts"]) == ("succeeded", 2)
    assert (run.record["created"], run.record["settings"]) == (before["created"], before["settings"])
    assert run.log("chief-0").startswith(log)
