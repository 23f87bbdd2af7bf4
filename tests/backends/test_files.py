"""Paths on the volume, and copies of files that change or are harmed on the way."""

import io
import itertools
import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.backends.support import copied, files_in, write
from tfeks.agent.volume.copying import read_files, write_files
from tfeks.agent.volume.wire import BLOCK, Disconnected, TransferError, Wire
from tfeks.backends.files import copy, destination
from tfeks.errors import Failure, UsageError


def test_ls_lists_a_folder_or_a_file(data, store, client, tfeks):
    data.rmdir()
    assert client.ls() == []
    (store("a", {"model/weights": "12345", "note": "123"}) / "best").symlink_to("model")
    (data / ".tfeks").mkdir()
    assert [entry.name for entry in client.ls()] == ["runs"]
    assert [row.split()[-1] for row in tfeks("ls", "/data/runs/a").splitlines()[1:4]] == ["best@", "model/", "note"]
    assert [entry[:3] for entry in client.ls("runs/a/model/weights")] == [("weights", "file", 5)]
    for path, words in (("runs/b", "no /data/runs/b"), ("runs/a/note/x", "no /data/"), ("../", "outside")):
        with pytest.raises(UsageError, match=words):
            client.ls(path)


@pytest.mark.parametrize("output", ["s3://bucket/x", Path("s3://bucket/x"), Path("gs://"), "HTTPS://host"])
def test_fetch_refuses_a_url(tmp_path, data, store, client, output):
    store("a")
    with pytest.raises(UsageError, match="aws s3 sync"):
        client.fetch("a", output)
    with pytest.raises(UsageError, match="is a URL"):
        client.upload(data / "runs/a/run.json", str(output))
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("given", ["sets/a", "/data/sets/a", "./sets//a/"])
def test_a_destination_may_be_written_with_or_without_the_mount(given):
    assert str(destination(given)) == "sets/a"


@pytest.mark.parametrize("given", ["/etc/x", "/database", "../x", "/data/../x", ".tfeks/x", "/data/.tfeks"])
def test_a_destination_outside_the_users_part_of_the_volume_is_refused(given):
    with pytest.raises(UsageError):
        destination(given)


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{root}/escaped"])
def test_a_name_that_leaves_the_target_is_refused(tmp_path, data, name):
    source = write(tmp_path, {"file": b"x"}) / "file"
    with pytest.raises(TransferError, match="outside the target"):
        write_files(read_files({name.format(root=tmp_path): source}), data)
    assert files_in(tmp_path) == {"file": b"x"}


@pytest.mark.parametrize(
    ("harm", "error"),
    [
        (lambda sent: sent[: len(sent) // 2], Disconnected),
        (lambda sent: sent.replace(b"nnnn", b"nnnm", 1), TransferError),
    ],
    ids=["cut off", "one byte changed"],
)
def test_a_harmed_copy_leaves_the_old_file_and_nothing_else(tmp_path, data, harm, error):
    write(data, {"file": b"old"})
    source = write(tmp_path, {"new": b"n" * 3 * BLOCK}) / "new"
    sent = io.BytesIO()
    Wire(None, sent.write).send_all(read_files({"file": source}))
    with pytest.raises(error):
        write_files(Wire(io.BytesIO(harm(sent.getvalue())).read, len).receive_all(), data)
    assert files_in(data) == {"file": b"old"}


def test_small_items_share_a_write_unless_they_come_slowly(monkeypatch):
    writes, items = [], [{"number": number} for number in range(100)]
    Wire(None, writes.append).send_all(items)
    assert len(writes) < 10
    assert list(Wire(io.BytesIO(b"".join(writes)).read, len).receive_all()) == items
    writes.clear()
    monkeypatch.setattr("tfeks.agent.volume.wire.time", SimpleNamespace(monotonic=itertools.count().__next__))
    Wire(None, writes.append).send_all(items)
    assert len(writes) > 100


@pytest.mark.parametrize("size", [0, 1, 2 * BLOCK])
def test_a_file_does_not_take_a_folders_name(tmp_path, data, size):
    write(data, {"name/kept": b"kept"})
    with pytest.raises(TransferError, match="name is a folder"):
        write_files(read_files({"name": write(tmp_path, {"new": bytes(size)}) / "new"}), data)
    assert files_in(data) == {"name/kept": b"kept"}


def meddled(sources, change, times):
    """Changes the source after a block has been sent, as a running job would."""
    for item in read_files(sources):
        yield item
        if isinstance(item, bytes) and times:
            times -= 1
            change()


def test_a_growing_file_arrives_as_it_was(tmp_path, data):
    log = write(tmp_path, {"log": b"a" * 2 * BLOCK}) / "log"

    def append():
        with log.open("ab") as file:
            file.write(b"more")

    said = copied(meddled({"log": log}, append, times=99), data)
    assert files_in(data) == {"log": b"a" * 2 * BLOCK}
    assert "still growing" in said[0]


@pytest.mark.parametrize("size", [BLOCK, 3 * BLOCK])
def test_a_rewritten_file_is_sent_again_and_never_as_a_mixture(tmp_path, data, size):
    model = write(tmp_path, {"model": b"a" * 2 * BLOCK}) / "model"
    said = copied(meddled({"model": model}, lambda: model.write_bytes(b"b" * size), times=1), data)
    assert files_in(data) == {"model": b"b" * size}
    assert said == [f"Copy: 1 file, {size / 1000:.1f} kB, checksums verified."]


def test_a_file_that_never_settles_is_left_out_and_fails_the_command(tmp_path, data):
    source = write(tmp_path / "run", {"busy": b"a" * 99, "calm": b"calm"})
    items = meddled({".": source}, lambda: os.truncate(source / "busy", (source / "busy").stat().st_size - 1), times=99)
    events = []
    with pytest.raises(Failure, match="1 file could not be copied"):
        copy("Fetch", items, partial(write_files, root=data), events.append)
    assert files_in(data) == {"calm": b"calm"}
    assert "busy keeps being rewritten" in events[-2].message


def test_a_file_that_is_deleted_during_the_copy_fails_it(tmp_path, data):
    source, events = write(tmp_path / "run", {"a": b"a", "old": b"old"}), []
    items = meddled({".": source}, (source / "old").unlink, times=1)
    with pytest.raises(Failure, match="1 file could not be copied"):
        copy("Fetch", items, partial(write_files, root=data), events.append)
    assert "old was deleted" in events[-2].message
