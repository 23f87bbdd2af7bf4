"""Which tests a command runs, under this folder's conftest.py, and that none depends on another."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY

SAMPLE = """
import pytest
def test_quick(): pass
@pytest.mark.slow
def test_slow(): pass
"""
INTERRUPTED = """
import os, signal, subprocess
def test_interrupted():
    child = subprocess.Popen(["sleep", "3"])
    child.send_signal(signal.SIGINT)
    assert child.wait() == -signal.SIGINT
"""


@pytest.fixture
def passed(tmp_path):
    (tmp_path / "tests/engine").mkdir(parents=True)
    for name in ("pyproject.toml", "tests/conftest.py", "tests/support.py"):
        shutil.copy(REPOSITORY / name, tmp_path / name)
    for name, text in {"test_a.py": SAMPLE + INTERRUPTED, "engine/test_b.py": "def test_engine(): pass"}.items():
        (tmp_path / "tests" / name).write_text(text)

    def run(arguments):
        command = ["sh", "-c", f'trap "" INT; exec "$0" -m pytest -q -rp {arguments}', sys.executable]
        lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
        return {line.partition("::test_")[2] for line in lines if line.startswith("PASSED")}

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "quick interrupted"),
        ("-m 'not (pytorch or engine or cluster)'", "quick slow interrupted"),
        ("tests/engine tests/test_a.py::test_slow", "engine slow"),
    ],
)
def test_slower_levels_run_only_when_asked_for_even_if_sigint_is_ignored(passed, arguments, expected):
    assert passed(arguments) == set(expected.split())


def test_no_test_file_is_imported():
    files = (REPOSITORY / "tests").rglob("*.py")
    assert [path for path in files if re.search(r"^\s*(from|import) tests\b.*\btest_", path.read_text(), re.M)] == []
