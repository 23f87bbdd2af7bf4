from contextlib import ExitStack

import pytest

from tests.engine.control_plane import ControlPlane
from tests.engine.project import Project


@pytest.fixture
def new_project(tmp_path_factory):
    """Makes projects that have a cluster each."""
    with ExitStack() as clusters:

        def make(program: str | None = None) -> Project:
            cluster = clusters.enter_context(ControlPlane(tmp_path_factory.mktemp("cluster")))
            return Project(tmp_path_factory.mktemp("project"), program, cluster)

        yield make


@pytest.fixture
def project(new_project):
    return new_project()
