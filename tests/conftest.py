import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import LocalProject

TESTS = Path(__file__).parent
SLOWER_LEVELS = ("slow", "pytorch", "root", "engine", "cluster")

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    NO_GCE_CHECK="true",
    PULUMI_SKIP_UPDATE_CHECK="true",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "PULUMI_STACK", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)

# A shell starts background jobs with SIGINT ignored. Child processes inherit that, but they do not inherit a handler.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def takes_all_tests(config):
    return any(TESTS.resolve().is_relative_to((config.invocation_params.dir / each).resolve()) for each in config.args)


def pytest_xdist_auto_num_workers(config):
    """Tests that are named run in pytest's own process, where `-s` and a debugger work."""
    return min(os.cpu_count() or 1, 4) if takes_all_tests(config) else 0


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(config, items):
    """The slower levels run only when `-m`, or a path below tests/, asks for them."""
    for item in items:
        for level in ("engine", "cluster"):
            if item.path.is_relative_to(TESTS / level):
                item.add_marker(level)
    if not config.option.markexpr and takes_all_tests(config):
        config.option.markexpr = f"not ({' or '.join(SLOWER_LEVELS)})"


@pytest.fixture
def local(tmp_path):
    """A project for `tfeks run`. The test fails if it leaves a process behind."""
    with LocalProject(tmp_path / "project") as project:
        yield project
