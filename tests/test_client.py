"""`Client`, on local runs."""

import json
import subprocess

import pytest

from tests.support import TFEKS
from tfeks.backends.local import lock
from tfeks.client import Client, WaitTimeout
from tfeks.errors import UsageError


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data/runs/a/logs").mkdir(parents=True)
    (tmp_path / "data/runs/a/logs/worker-0.log").write_text("one\n")
    (tmp_path / "data/runs/a/run.json").write_text('{"format": 1, "status": "running"}')
    return tmp_path / "data"


@pytest.fixture
def events():
    return []


@pytest.fixture
def client(tmp_path, data, events, capfd, monkeypatch):
    monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
    with Client(tmp_path, local=True, data="data", progress=events.append) as opened:
        yield opened
    assert capfd.readouterr() == ("", "")


def test_a_wait_that_times_out_says_which_runs_go_on(client, data, events):
    with lock.claim(data, "a"), pytest.raises(WaitTimeout) as raised:
        client.wait(timeout=0.01)
    assert (raised.value.unfinished, raised.value.runs[0].state) == (["a"], "running")
    assert [event.message for event in events] == ["a is running"]


def test_files_go_both_ways_and_progress_goes_to_the_callback(client, tmp_path, data, events):
    (tmp_path / "rows.csv").write_text("1,2\n")
    assert str(client.upload("rows.csv", "sets/")) == "/data/sets/rows.csv"
    assert (data / "sets/rows.csv").read_text() == "1,2\n"
    assert [event.copied for event in events] == [(4, 4), None, None, None]
    (folder,) = client.fetch(only=["logs"])
    assert [str(path.relative_to(tmp_path)) for path in folder.rglob("*.*")] == ["results/a/logs/worker-0.log"]


def test_a_folder_is_not_copied_into_itself(client):
    with pytest.raises(UsageError, match="into itself"):
        client.upload(".", "project")
    with pytest.raises(UsageError, match="into itself"):
        client.fetch("a", "data/runs/a/copy")


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("shell", "Its files are in {data}/runs."),
        ("serve", "Set serving.run"),
    ],
)
def test_what_needs_a_cluster_is_refused_with_what_to_do_instead(client, data, method, advice):
    with pytest.raises(UsageError) as raised:
        getattr(client, method)()
    assert advice.format(data=data) in str(raised.value)
    assert client.serving() is None


def test_an_unknown_task_is_refused_with_the_known_ones(client):
    with pytest.raises(UsageError, match="worker-0, all"):
        list(client.logs(task="ps-0"))


@pytest.mark.slow
def test_the_commands_follow_a_real_local_run(local):
    script = 'print("before")\nuntil("gate")\nprint("after")'
    local.configure(script, strategy="independent", worker={"replicas": 1, "gpus": 0})
    run = local.run_directory()
    with local.start() as training:
        try:
            run.wait_for_start("worker-0")
            command = [*TFEKS, "logs", "--local", "--follow"]
            logs = subprocess.Popen(command, cwd=local.directory, env=local.env, stdout=subprocess.PIPE, text=True)
            assert "before\n" in logs.stdout
            assert "did not end" in local.tfeks("wait", "--local", "--timeout", "0").stderr
        finally:
            (run.path / "gate").touch()
        assert (logs.communicate()[0], logs.returncode, training.wait()) == ("after\n", 0, 0)
    assert json.loads(local.tfeks("wait", "--local", "--json").stdout)["runs"][0]["state"] == "succeeded"
    fetched = local.directory / local.tfeks("fetch", "--local", "--data", ".tfeks/data").stdout.strip()
    assert (fetched / "logs/worker-0.log").read_text() == run.log("worker-0")
