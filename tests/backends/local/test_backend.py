"""Which local runs are live, and how one is removed."""

import fcntl

import pytest

from tfeks.agent.volume import folder
from tfeks.backends.local import lock
from tfeks.errors import Failure, UsageError


def test_rm_refuses_a_live_run_also_one_that_starts_during_the_question(data, store, client):
    run, claim = store("a"), lock.claim(data, "a")
    with pytest.raises(Failure, match="running"):
        client.rm("a", confirm=lambda _: not claim.__enter__())
    with pytest.raises(Failure, match="running"):
        client.rm("a", confirm=pytest.fail)
    claim.__exit__(None, None, None)
    assert (run / "run.json").exists()


@pytest.mark.parametrize("given", ["", "a", ".", "..", "a-1/.."])
def test_rm_needs_one_run(store, client, given):
    runs = store("a-1"), store("a-2")
    with pytest.raises(UsageError):
        client.rm(given)
    assert all(run.exists() for run in runs)


def test_rm_follows_no_link(tmp_path, data, store, client):
    kept = store("kept", {"model": "w"})
    (store("a") / "inner").symlink_to(kept)
    (data / "runs/b").symlink_to(kept)
    assert (client.rm("a"), client.rm("b")) == ("a", "b")
    assert list((data / "runs").iterdir()) == [kept]
    (data / "runs").symlink_to((data / "runs").rename(tmp_path / "elsewhere"))
    with pytest.raises(Failure, match="is a link"):
        client.rm("kept")
    assert (kept / "model").exists()


def test_an_interrupted_rm_leaves_no_half_run_and_the_next_one_finishes_it(data, store, client):
    store("a", {"model/weights": "w"})
    store("b")
    folder.Folder(data).remove("a")
    next(folder.Folder(data).sweep_up())
    assert [run.id for run in client.status().runs] == ["b"]
    client.rm("b")
    assert list((data / "runs").iterdir()) == []


def test_a_local_run_is_running_exactly_while_its_lock_is_held(store, client, data):
    store("a", status="running")
    with lock.claim(data, "a"):
        assert client.status().runs[0].state == "running"
        with pytest.raises(Failure, match="already training"), lock.claim(data, "a"):
            pass
    assert client.status().runs[0].state == "stopped"


def test_a_probe_does_not_keep_a_run_from_starting(store, client, data, monkeypatch):
    store("a", status="running")
    with lock.claim(data, "a"):
        pass
    is_live = lock.is_live
    with (data / ".tfeks/a/local.lock").open() as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        # The probe ends only after it has been in the run's way.
        monkeypatch.setattr(lock, "is_live", lambda *where: (is_live(*where), probe.close())[0])
        with lock.claim(data, "a"):
            assert probe.closed
            assert client.status().runs[0].state == "running"
