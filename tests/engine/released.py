"""The programs of earlier releases, from this repository's history."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.engine.project import REPOSITORY, STACK, Project
from tests.tools import cached, call

COMMITS = {"0.1": "5d94d3f", "0.2": "822ed6d"}


def _checkout(release: str) -> Path:
    def build(directory: Path) -> None:
        directory.mkdir()
        call("git", "-C", REPOSITORY, "archive", f"--output={directory}/tree.tar", COMMITS[release])
        call("tar", "-C", directory, "-xf", directory / "tree.tar")

    return cached("released", COMMITS[release], build)


@contextmanager
def installed(project: Project, release: str) -> Iterator[None]:
    """Inside, the project's commands run that release and its program. The stand-ins are always today's."""
    today, program = project.env, project.directory / "__main__.py"
    text = program.read_text()
    shutil.copy(_checkout(release) / "__main__.py", program)
    project.env = today | {
        "PYTHONPATH": str(_checkout(release)),
        # The local backend rewrites the state's metadata file in place. 0.1 fails if it reads just then.
        "PULUMI_BACKEND_URL": f"{today['PULUMI_BACKEND_URL']}?metadata=skip",
        "PULUMI_STACK": STACK,  # the selection belongs to the plain URL
    }
    try:
        yield
    finally:
        project.env = today
        program.write_text(text)


def init(project: Project, release: str) -> None:
    """Gives the project the files that the release's `tfeks init` wrote, and keeps its secrets provider."""
    made = project.directory / "made"
    source, command = _checkout(release), "infra.cli" if release == "0.1" else "tfeks.cli"
    call("env", f"--chdir={source}", f"PYTHONPATH={source}", sys.executable, "-m", command, "init", made)
    secrets = project.stack_file.read_text()
    shutil.copytree(made, project.directory, dirs_exist_ok=True)
    project.stack_file.write_text(secrets + project.stack_file.read_text())
