import pytest

from tests.backends.kubernetes.support import Laptop


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    return Laptop(tmp_path, monkeypatch)
