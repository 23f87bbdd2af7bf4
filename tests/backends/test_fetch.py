"""`fetch` gives exactly the run's files, or fails, and deletes nothing."""

import json
import shutil
import subprocess

import pytest

from tests.support import contents
from tfeks.backends.local import lock
from tfeks.client import Client
from tfeks.config.source import pack
from tfeks.errors import Failure


@pytest.fixture
def store(tmp_path):
    def make(files, run="a", **record):
        folder = tmp_path / "data/runs" / run
        shutil.rmtree(folder, ignore_errors=True)
        record = {"format": 1, "status": "succeeded", "created": "first"} | record
        for name, text in {"run.json": json.dumps(record), **files}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return make


def client(tmp_path, progress=lambda _: None):
    return Client(tmp_path, local=True, data="data", progress=progress)


def set_aside(tmp_path):
    return {name.partition("/")[2]: text for name, text in contents(tmp_path / "results/a.earlier").items()}


@pytest.mark.parametrize("noted", [True, False], ids=["fetched by this release", "by an earlier one"])
def test_a_second_training_is_not_mixed_with_the_first_and_nothing_is_deleted(tmp_path, store, noted):
    old = {"model/shard-1-of-2": "old 1", "model/shard-2-of-2": "old 2", "model/config": "old"}
    store(old)
    (folder,) = client(tmp_path).fetch("a", only=["model"])
    (folder / "notes").write_text("mine")
    if not noted:
        shutil.rmtree(tmp_path / "results/.tfeks-fetched", ignore_errors=True)
    store(new := {"model/shard-1-of-1": "new", "model/config": "new"}, created="second")
    client(tmp_path).fetch("a", only=["model"])
    assert (contents(folder), set_aside(tmp_path)) == (new | {"notes": "mine"}, old)


def test_fetching_again_follows_the_run_and_keeps_what_the_user_has_edited(tmp_path, store):
    store({"log": "1", "config": "theirs", "step-1/w": "1", "kind": "a file"})
    (folder,) = client(tmp_path).fetch("a")
    (folder / "config").write_text("edited")
    run = store({"log": "1 2", "config": "theirs", "step-2/w": "2", "kind/now": "a folder"})
    client(tmp_path).fetch("a")
    assert (contents(folder), (folder / "step-1").exists()) == (contents(run), False)
    assert set_aside(tmp_path) == {"config": "edited", "step-1/w": "1", "kind": "a file"}


@pytest.mark.parametrize("again", [False, True], ids=["removed", "removed and trained again"])
def test_a_run_that_is_removed_during_the_copy_fails_it_and_leaves_no_half(tmp_path, store, again):
    shards = [f"model/shard-{number}" for number in range(8)]
    store(dict.fromkeys(shards, "old"))
    removed = []

    def remove(event):
        if event.copied and not removed:
            removed.append(client(tmp_path).rm("a"))
            again and store(dict.fromkeys(shards, "new"), created="second")

    with pytest.raises(Failure, match="removed or started again during the copy"):
        client(tmp_path, remove).fetch("a")
    assert list(contents(tmp_path / "results")) == [".gitignore"]


def test_without_an_id_the_whole_of_the_latest_sweep_is_meant_and_ranked(tmp_path, store):
    for day, (run, code, rate) in enumerate([("s-1", "old", 1), ("s-2", "new", 1), ("s-3", "new", 2)], 1):
        settings = {"code": code, "hyperparameters": {"rate": rate}, "commands": {"worker": [f"--rate={rate}"]}}
        store({"metrics.jsonl": f'{{"loss": {day}}}'}, run, created=str(day), trial={"rate": rate}, settings=settings)
    assert [folder.name for folder in client(tmp_path).fetch()] == ["s-2", "s-3"]
    assert [(run.id, run.rank) for run in client(tmp_path).status().runs] == [("s-2", 1), ("s-3", 2), ("s-1", 1)]


def test_rm_refuses_a_run_that_a_live_one_resumes_from_or_that_has_trained_since_the_question(tmp_path, store):
    run = store({})
    store({}, "b", status="running", settings={"resumeFrom": "a"})
    with lock.claim(tmp_path / "data", "b"), pytest.raises(Failure, match="b resumes from a"):
        client(tmp_path).rm("a")
    with pytest.raises(Failure, match="has trained again"):
        client(tmp_path).rm("a", confirm=lambda _: store({}, attempts=2))
    assert (run / "run.json").exists()


@pytest.mark.parametrize("output", ["out", "new/out", "."])
@pytest.mark.parametrize("in_git", [True, False])
def test_fetched_runs_never_ship(tmp_path, store, output, in_git):
    mine = {"train.py": "", "out/mine.py": "", "out/.gitignore": "*.log", ".tfeksignore": "data/"}
    (tmp_path / "out").mkdir()
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    before = pack(tmp_path, tmp_path)
    for training in ("first", "second"):  # the second moves the first aside
        store({"model": training}, created=training)
        client(tmp_path).fetch("a", output)
    if in_git:
        subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    assert pack(tmp_path, tmp_path).archive == before.archive
    assert mine.items() <= contents(tmp_path).items()
