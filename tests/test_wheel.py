"""tfeks as an installed package, away from the checkout."""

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
def demo(tmp_path_factory):
    """A project made after `pip install .`, with what `pulumi install` installs, once the clone is gone."""
    folder = tmp_path_factory.mktemp("installed")
    clone, tool, demo = folder / "clone", folder / "tool", folder / "demo"
    shutil.copytree(REPOSITORY, clone, ignore=shutil.ignore_patterns(".venv", ".git", ".tfeks", ".*_cache"))
    uv("venv", "--python", sys.executable, tool)
    uv("pip", "install", "--python", tool, *LOCKED, clone)
    shutil.rmtree(clone)
    run(tool / "bin/tfeks", "init", "demo", cwd=folder)
    uv("venv", "--python", sys.executable, demo / ".venv")
    uv("pip", "install", "--directory", demo, "--python", demo / ".venv", *LOCKED, "--requirements", "requirements.txt")
    return demo


def test_wheel_has_the_source_and_the_examples_of_init_and_nothing_else(demo):
    (wheel,) = demo.glob("vendor/*.whl")
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    found = (path for folder in SHIPPED for path in (REPOSITORY / folder).rglob("*") if path.is_file())
    source = (path.relative_to(REPOSITORY).as_posix() for path in found if "__pycache__" not in path.parts)
    assert names == {f"tfeks/{name}" if name.startswith("examples/") else name for name in source}
    assert "infra/__init__.py" not in names
    assert run(demo / ".venv/bin/tfeks", "--version", cwd=demo) == f"tfeks {wheel.name.split('-')[1]}\n"


def test_new_project_trains(demo):
    run(demo / ".venv/bin/tfeks", "run", cwd=demo)
    (trained,) = map(RunDirectory, demo.glob(".tfeks/data/runs/*"))
    assert trained.metrics[-1]["accuracy"] >= 0.96


@pytest.mark.parametrize("is_package", [False, True])
def test_users_own_infra_imports_beside_ours(demo, tmp_path, is_package):
    (tmp_path / "infra").mkdir()
    (tmp_path / "infra/network.py").write_text("OWNER = 'user'\n")
    program = "import infra.network; from tfeks.infra import Training, deploy; print(infra.network.OWNER)\n"
    if is_package:
        (tmp_path / "infra/__init__.py").touch()
    else:
        program += "from infra.stack import deploy as released; assert released is deploy\n"
        program += "from infra.config import parse; from infra.workload import build; from infra.cli.main import main\n"
    (tmp_path / "__main__.py").write_text(program)
    assert run(demo / ".venv/bin/python", ".", cwd=tmp_path) == "user\n"


def test_new_projects_test_passes_beside_an_infra_package(demo):
    (demo / "infra").mkdir()
    (demo / "infra/__init__.py").touch()
    assert "2 passed" in run(demo / ".venv/bin/python", "-m", "pytest", cwd=demo)


def test_install_from_a_git_url_pins_its_commit(tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(REPOSITORY, clone, ignore=shutil.ignore_patterns(".venv", ".git", ".tfeks", ".*_cache"))
    git = ["git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        call(*git, *arguments)
    uv("venv", "--python", sys.executable, tmp_path / "tool")
    uv("pip", "install", "--python", tmp_path / "tool", *LOCKED, f"git+{clone.as_uri()}")
    run(tmp_path / "tool/bin/tfeks", "init", "demo", cwd=tmp_path)
    pin = f"tfeks @ git+{clone.as_uri()}@{call(*git, 'rev-parse', 'HEAD').strip()}"
    assert (tmp_path / "demo/requirements.txt").read_text() == f"{pin}\npytest\n"
