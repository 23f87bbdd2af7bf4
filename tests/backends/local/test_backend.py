"""`diff`, `ls`, `rm`, and what `logs` and `fetch` add, on local runs."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.support import REPOSITORY
from tfeks.agent.volume import folder
from tfeks.backends.local import lock
from tfeks.cli import rm
from tfeks.cli.main import application
from tfeks.client import Client
from tfeks.errors import Failure, UsageError


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def store(data):
    def make(run, files=(), code=None, **record):
        files = {"run.json": json.dumps({"format": 1, "status": "succeeded"} | record), **dict(files)}
        for name, text in files.items():
            (data / "runs" / run / name).parent.mkdir(parents=True, exist_ok=True)
            (data / "runs" / run / name).write_text(text)
        if code:
            with tarfile.open(data / "runs" / run / "source.tar.gz", "w:gz") as archive:
                for name, content in code.items():
                    entry = tarfile.TarInfo(name)
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
        return data / "runs" / run

    return make


@pytest.fixture
def events():
    return []


@pytest.fixture
def client(tmp_path, data, events, monkeypatch):
    monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
    return Client(tmp_path, local=True, data=data, progress=events.append)


@pytest.fixture
def tfeks(tmp_path, data):
    def invoke(*arguments, typed=None):
        arguments = [*arguments, "--local", "-C", str(tmp_path), "--data", str(data)]
        return CliRunner().invoke(application((arguments[0],)), arguments, input=typed, catch_exceptions=False).output

    return invoke


def settings(code, rate, script="train.py"):
    commands = {"worker": ["python", script, f"--rate={rate}"]}
    return {"code": code, "image": "same", "hyperparameters": {"rate": rate}, "commands": commands}


def test_diff_shows_what_differs_and_nothing_else(store, tfeks):
    old = {"same.py": b"1\n", "train.py": b"keep\nold\n", "gone.py": b"x\n"}
    new = {"same.py": b"1\n", "train.py": b"keep\nnew\x1b[2J\n", "blob": b"\0"}
    store("a-1", {"metrics.jsonl": '{"loss": 0.5}'}, old, settings=settings("x", 1))
    store("b-1", {"metrics.jsonl": '{"loss": 0.25, "f1": 1}'}, new, settings=settings("y", 1.0))
    table, *patches = tfeks("diff", "a", "b").split("\n\n")
    assert [row.split() for row in table.splitlines()] == [
        ["a-1", "b-1"],
        ["state", "succeeded", "succeeded"],
        ["hyperparameters.rate", "1", "1.0"],
        ["metrics.loss", "0.5", "0.25"],
        ["metrics.f1", "-", "1"],
    ]
    headings = ["blob: added (large or binary)", "gone.py: removed", "train.py: changed"]
    assert [patch.splitlines()[0] for patch in patches] == headings
    assert patches[-1].endswith(" keep\n-old\n+new\n")
    assert json.loads(tfeks("diff", "a", "b", "--json"))["settings"]["code"] == ["x", "y"]


def test_diff_shows_a_command_that_differs_in_more_than_its_flags(store, client):
    store("a", settings=settings("x", 1))
    store("b", settings=settings("x", 2, "other.py"))
    found = client.diff("a", "b")
    assert (list(found.settings), found.problems) == (["commands.worker", "hyperparameters.rate"], [])


def test_diff_never_takes_code_that_it_cannot_read_for_the_same(data, store, client):
    shutil.copytree(REPOSITORY / "tests/fixtures/released/data", data)
    store("a", code={"train.py": b""}, settings=settings("x", 1))
    store("damaged", {"source.tar.gz": "text"}, settings=settings("y", 1))
    store("empty")
    for run, words in (("released", "no source.tar.gz"), ("damaged", "is damaged"), ("empty", "no settings")):
        assert words in client.diff(run, "a").problems[0]


def test_ls_lists_a_folder_or_a_file(data, store, client, tfeks):
    assert client.ls() == []
    (store("a", {"model/weights": "12345", "note": "123"}) / "best").symlink_to("model")
    (data / ".tfeks").mkdir()
    assert [entry.name for entry in client.ls()] == ["runs"]
    assert [row.split()[-1] for row in tfeks("ls", "/data/runs/a").splitlines()[1:4]] == ["best@", "model/", "note"]
    assert [entry[:3] for entry in client.ls("runs/a/model/weights")] == [("weights", "file", 5)]
    for path, words in (("runs/b", "no /data/runs/b"), ("runs/a/note/x", "no /data/"), ("../", "outside")):
        with pytest.raises(UsageError, match=words):
            client.ls(path)


def test_rm_asks_with_the_whole_id_and_deletes_only_that_run(data, store, tfeks, monkeypatch):
    run, other = store("a-1", {"model/weights": "w"}, owner="ana"), store("b-1")
    with lock.claim(data, "a-1"), lock.claim(data, "b-1"):
        (run / "model").chmod(0o555)
    with pytest.raises(UsageError, match="--yes to delete a-1"):
        tfeks("rm", "a")
    monkeypatch.setattr(rm, "_can_ask", lambda: True)
    with pytest.raises(Failure, match="nothing was deleted"):
        tfeks("rm", "a", typed="\n")
    assert (run / "model/weights").exists()
    assert "Delete a-1 (succeeded, owned by ana)" in tfeks("rm", "a", typed="y\n")
    assert sorted(data.glob("*/*")) == [data / ".tfeks/b-1", other]
    assert tfeks("rm", "b", "--yes") == "Deleted b-1.\n"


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


@pytest.mark.parametrize("output", ["s3://bucket/x", Path("s3://bucket/x"), Path("gs://"), "HTTPS://host"])
def test_fetch_refuses_a_url(tmp_path, data, store, client, output):
    store("a")
    with pytest.raises(UsageError, match="aws s3 sync"):
        client.fetch("a", output)
    with pytest.raises(UsageError, match="is a URL"):
        client.upload(data / "runs/a/run.json", str(output))
    assert list(tmp_path.iterdir()) == [data]


def test_following_tells_each_restart_once_with_the_failing_tasks_lines(data, store, client, events):
    crash = {"time": "same", "event": "worker-1 exited with status 1", "output": "Traceback\nKeyError\x1b[2J"}
    history = [{"time": "earlier", "event": "pod 0 was lost"}, crash | {"number": 2}]
    store("a", {"logs/worker-0.log": "one\n"}, status="running", history=history)
    with lock.claim(data, "a"):
        logs = client.logs("a", follow=True)
        assert next(logs) == "one\n"
        history.append(crash | {"number": 3})
        store("a", status="failed", reason="no retry is left", last_output=crash["output"], history=history)
    assert list(logs) == []
    told = "a: worker-1 exited with status 1. The last output:\n  Traceback\n  KeyError"
    expected = ["a: pod 0 was lost.", told, "a is running", told, "a failed: no retry is left."]
    assert [event.message for event in events] == expected
    events.clear()
    assert list(client.logs("a", follow=True, tail=0)) == []
    assert [event.message.splitlines()[-1] for event in events] == ["  KeyError"]


def test_tail_reads_only_the_end_of_each_log(store, tfeks, monkeypatch):
    store("a", {"logs/worker-0.log": "old\n" * 10**6 + "one\ntwo", "logs/worker-1.log": "only\n"})
    offsets, log = [], folder.Folder.log
    monkeypatch.setattr(folder.Folder, "log", lambda *arguments: offsets.append(arguments[-1]) or log(*arguments))
    assert tfeks("logs", "--tail", "2") == "one\ntwo\n"
    assert min(offsets) == 4 * 10**6
    assert "[worker-1] only\n" in tfeks("logs", "--tail", "2", "--task", "all")


@given(st.text("a\r\n", max_size=12).map(str.encode), st.integers(0, 5))
def test_the_tail_is_the_last_lines_wherever_blocks_end(content, lines):
    def split(text):
        *whole, rest = folder.LINE_BREAK.split(text)
        return whole + [rest] * bool(rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "BLOCK", 3)
        offset = folder._start_of_last(io.BytesIO(content), lines)
    assert split(content[offset:]) == (split(content)[-lines:] if lines else [])
