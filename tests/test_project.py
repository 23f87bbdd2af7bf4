"""`tfeks init` from this checkout. tests/test_wheel.py has it from an installed package."""

import subprocess
import sys

import pytest
import yaml

from tests.support import REPOSITORY
from tfeks import project
from tfeks.config import load, parse
from tfeks.config.source import example
from tfeks.errors import UsageError


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_new_project_passes_its_own_test_which_can_fail(local):
    assert local.tfeks("init", "demo").returncode == 0
    demo = local.directory / "demo"
    stack = yaml.safe_load((demo / "Pulumi.dev.yaml").read_text())
    stack["config"]["tfeks:cluster"] = {"gpuNodes": {"minSize": 1}}
    (demo / "Pulumi.costly.yaml").write_text(yaml.safe_dump(stack))
    test = (demo / "tests/test_stack.py").read_text()
    (demo / "tests/test_costly.py").write_text(test.replace('"dev"', '"costly"'))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=demo, env=local.env, capture_output=True, text=True)
    assert "FAILED tests/test_costly.py::test_gpu_nodes_scale_to_zero" in done.stdout
    assert "1 failed, 3 passed" in done.stdout


@pytest.mark.parametrize("name", project.EXAMPLES)
def test_each_example_makes_a_valid_stack_that_names_its_image(tmp_path, name):
    project.create(tmp_path, name)
    config = load(tmp_path, "dev")
    assert config.warnings == ()
    assert config.training.given_image == config.training.rules.default_image
    assert config.training.rules.example == name
    assert (tmp_path / "src/train.py").read_text() == (example(name) / "train.py").read_text()


@pytest.mark.parametrize(
    ("strategy", "image"),
    [
        ("parameter-server", "tensorflow/tensorflow:2.17.0-gpu"),
        ("keras", "tensorflow/tensorflow:2.17.0-gpu"),
        ("pytorch", "pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime"),
    ],
)
def test_implicit_image_is_frozen_because_run_ids_contain_it(tmp_path, strategy, image):
    assert parse({"training": {"strategy": strategy}}, tmp_path, "us-west-2").training.image == image


def test_new_project_has_this_repositorys_program_and_workflow_without_its_makefile(tmp_path):
    project.create(tmp_path, "digits")
    for name in ("Pulumi.yaml", "__main__.py"):
        assert (REPOSITORY / name).read_text().endswith((tmp_path / name).read_text())
    ours, theirs = ((folder / ".github/workflows/preview.yml").read_text() for folder in (REPOSITORY, tmp_path))
    install = "python -m venv .venv && .venv/bin/pip install -r requirements.txt"
    assert yaml.safe_load(theirs) == yaml.safe_load(ours.replace("make setup", install))


def test_init_adds_to_a_folder_and_overwrites_nothing(local):
    local.source.mkdir()
    for name, text in {"src/mine.py": "", "requirements.txt": "pandas\npytest\n", ".gitignore": ".venv/\n"}.items():
        (local.directory / name).write_text(text)
    before = files(local.directory)
    done = local.tfeks("init", ".", "--example", "keras")
    after = files(local.directory)
    assert done.returncode == 0
    assert before.items() < after.items()
    assert set(after) - set(before) == {"__main__.py", "tests/test_stack.py", ".github/workflows/preview.yml"}
    assert f"kept requirements.txt. Add these lines to it:\n  tfeks @ {REPOSITORY.as_uri()}\nwarning" in done.stderr
    assert "kept Pulumi.dev.yaml" in done.stderr


def test_unknown_example_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UsageError, match="digits, jax, keras, mpi, pytorch"):
        project.create(tmp_path / "demo", "../..")
    assert not files(tmp_path)
