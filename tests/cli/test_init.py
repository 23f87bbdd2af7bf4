"""tfeks as an installed package, away from the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, RunDirectory
from tests.tools import call, uv


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    copy.mkdir()
    for name in ("infra", "examples"):
        shutil.copytree(REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def from_wheel(checkout):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", checkout.parent, checkout)
    (wheel,) = checkout.parent.glob("*.whl")
    return wheel, f"./vendor/{wheel.name}"


def from_git(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        call(*git, *arguments)
    return f"git+{checkout.as_uri()}", f"tfeks @ git+{checkout.as_uri()}@{call(*git, 'rev-parse', 'HEAD').strip()}"


@pytest.mark.parametrize("origin", [from_wheel, from_git])
def test_installed_package_makes_a_project_that_trains_and_pins_its_origin(checkout, tmp_path, origin):
    source, pin = origin(checkout)
    uv("venv", "--python", sys.executable, tmp_path / "tool")
    uv("pip", "install", "--python", tmp_path / "tool", source)
    for arguments in (["init", "demo"], ["run", "-C", "demo"]):
        subprocess.run([tmp_path / "tool/bin/tfeks", *arguments], cwd=tmp_path, check=True)
    demo = tmp_path / "demo"
    (run,) = map(RunDirectory, demo.glob(".tfeks/data/runs/*"))
    assert run.metrics[-1]["accuracy"] >= 0.96
    assert (demo / "requirements.txt").read_text() == f"{pin}\n"

    # What `pulumi install` does, and then the import that the project's program needs.
    uv("venv", "--python", sys.executable, demo / ".venv")
    uv("pip", "install", "--directory", demo, "--python", demo / ".venv", "--requirements", "requirements.txt")
    subprocess.run([demo / ".venv/bin/python", "-I", "-c", "from tfeks.infra import Platform, Training"], check=True)


def test_new_project_has_this_repositorys_program(local):
    assert local.tfeks("init", "demo").returncode == 0
    for name in ("Pulumi.yaml", "__main__.py"):
        assert (REPOSITORY / name).read_text().endswith((local.directory / "demo" / name).read_text())


def test_init_overwrites_nothing(local):
    before = (local.directory / "Pulumi.dev.yaml").read_text()
    assert local.tfeks("init", ".").returncode == 2
    assert (local.directory / "Pulumi.dev.yaml").read_text() == before
