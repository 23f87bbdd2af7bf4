"""tfeks as an installed package, away from the checkout, in a project that has an `infra` of its own."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import REPOSITORY, RunDirectory
from tests.tools import call, uv
from tfeks.project import EXAMPLES

pytestmark = pytest.mark.slow
SHIPPED = ("tfeks", "infra", *(f"examples/{name}" for name in EXAMPLES))
LOCKED = ("--constraints", REPOSITORY / "requirements.txt")


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("source") / "clone"
    shutil.copytree(REPOSITORY, clone, ignore=shutil.ignore_patterns(".venv", ".git", ".tfeks", ".*_cache"))
    git = ["git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        call(*git, *arguments)
    return clone


def project_from(source, folder):
    """A project that `tfeks init` made in a folder with its own infra/, with what `pulumi install` installs."""
    tool, demo = folder / "tool", folder / "demo"
    uv("venv", "--python", sys.executable, tool)
    uv("pip", "install", "--python", tool, *LOCKED, source)
    (demo / "infra").mkdir(parents=True)
    (demo / "infra/network.py").write_text("OWNER = 'user'\n")
    run(tool / "bin/tfeks", "init", ".", cwd=demo)
    uv("venv", "--python", sys.executable, demo / ".venv")
    uv("pip", "install", "--directory", demo, "--python", demo / ".venv", *LOCKED, "--requirements", "requirements.txt")
    (demo / "tests/test_own.py").write_text("def test_own():\n    from infra.network import OWNER\n")
    return demo


def assert_works(demo):
    assert "3 passed" in run(demo / ".venv/bin/python", "-m", "pytest", cwd=demo)
    run(demo / ".venv/bin/tfeks", "run", cwd=demo)
    (trained,) = map(RunDirectory, demo.glob(".tfeks/data/runs/*"))
    assert trained.metrics[-1]["accuracy"] >= 0.96


def test_from_a_wheel_which_has_only_tfeks(clone, tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path / "dist", clone)
    (built,) = tmp_path.glob("dist/*.whl")
    demo = project_from(built, tmp_path)
    found = (path for folder in SHIPPED for path in (REPOSITORY / folder).rglob("*") if path.is_file())
    source = {path.relative_to(REPOSITORY).as_posix() for path in found if "__pycache__" not in path.parts}
    expected = {f"tfeks/{name.removeprefix('tfeks/')}" for name in source - {"tfeks/infra.py"}}
    for wheel in (built, demo / "vendor" / built.name):
        assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    assert run(demo / ".venv/bin/tfeks", "--version", cwd=demo) == f"tfeks {built.name.split('-')[1]}\n"
    assert_works(demo)


def test_from_a_git_url_whose_commit_the_project_pins(clone, tmp_path):
    demo = project_from(f"git+{clone.as_uri()}", tmp_path)
    pin = f"tfeks @ git+{clone.as_uri()}@{call('git', '-C', clone, 'rev-parse', 'HEAD').strip()}"
    assert (demo / "requirements.txt").read_text() == f"{pin}\npytest\n"
    (demo / "infra/__init__.py").touch()  # the other kind of package
    assert_works(demo)
