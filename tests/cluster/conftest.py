import uuid

import pytest

from tests.cluster.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    """A project with a namespace and a volume of its own on the test cluster."""
    with Deployment(tmp_path / "project", f"test-{uuid.uuid4().hex[:8]}") as made:
        yield made
