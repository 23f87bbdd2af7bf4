from contextlib import closing, contextmanager
from functools import partial

import pytest
from typer.testing import CliRunner

from tests.backends.support import server, store_run
from tfeks.backends.kubernetes import transfer
from tfeks.cli.main import application
from tfeks.client import Client


@pytest.fixture
def data(tmp_path):
    """Stands for the volume."""
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def store(data):
    return partial(store_run, data)


@pytest.fixture
def events():
    return []


@pytest.fixture
def client(tmp_path, data, events, monkeypatch):
    monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
    return Client(tmp_path, local=True, data=data, progress=events.append)


@pytest.fixture
def tfeks(tmp_path, data):
    def invoke(*arguments):
        arguments = [*arguments, "--local", "-C", str(tmp_path), "--data", str(data)]
        return CliRunner().invoke(application((arguments[0],)), arguments, catch_exceptions=False).output

    return invoke


@pytest.fixture
def processes():
    return []


@pytest.fixture
def volume(data, processes):
    @contextmanager
    def connect(_):
        with server(data) as (process, wire):
            processes.append(process)
            yield wire

    with closing(transfer.RemoteVolume(connect)) as opened:
        yield opened
