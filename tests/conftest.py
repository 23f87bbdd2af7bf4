import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import LocalProject

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    NO_GCE_CHECK="true",
    PULUMI_SKIP_UPDATE_CHECK="true",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "PULUMI_STACK", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def local(tmp_path):
    """A project for `tfeks run`. The test fails if it leaves a process behind."""
    with LocalProject(tmp_path / "project") as project:
        yield project
