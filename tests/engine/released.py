"""The first release's program, from this repository's history."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.engine.project import REPOSITORY, STACK, Project
from tests.tools import cached, call

COMMIT = "5d94d3f"


def _checkout() -> Path:
    def build(directory: Path) -> None:
        directory.mkdir()
        call("git", "-C", REPOSITORY, "archive", f"--output={directory}/tree.tar", COMMIT)
        call("tar", "-C", directory, "-xf", directory / "tree.tar")

    return cached("released", COMMIT, build)


@contextmanager
def installed(project: Project) -> Iterator[None]:
    """Inside, the project's commands run the first release. The stand-ins are always today's."""
    today = project.env
    project.env = today | {
        "PYTHONPATH": str(_checkout()),
        # The local backend rewrites the state's metadata file in place. That release fails if it reads just then.
        "PULUMI_BACKEND_URL": f"{today['PULUMI_BACKEND_URL']}?metadata=skip",
        "PULUMI_STACK": STACK,  # the selection belongs to the plain URL
    }
    try:
        yield
    finally:
        project.env = today


def init(project: Project) -> None:
    """Gives the project the files that the first release's `tfeks init` wrote, and keeps its secrets provider."""
    made = project.directory / "made"
    call("env", f"--chdir={_checkout()}", f"PYTHONPATH={_checkout()}", sys.executable, "-m", "infra.cli", "init", made)
    secrets = project.stack_file.read_text()
    shutil.copytree(made, project.directory, dirs_exist_ok=True)
    project.stack_file.write_text(secrets + project.stack_file.read_text())
