"""The library in a user's own Pulumi program."""

from tests.engine.project import Project

PROGRAM = """
from pathlib import Path
from tfeks.config import parse

parse({"training": {"nmae": "mine"}}, Path(__file__).parent, "us-west-2")
"""


def test_refusal_has_no_traceback(tmp_path):
    done = Project(tmp_path, PROGRAM).pulumi("preview", check=False)
    assert done.returncode
    assert "training.nmae: unknown key. Did you mean name?" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
