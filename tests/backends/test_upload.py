"""An upload appears whole or not at all, sends what has changed, has a version, and can be deleted."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import PurePosixPath

import pytest

from tests.backends.support import files_in, write
from tests.support import REPOSITORY
from tfeks.agent.volume import landing, versions
from tfeks.agent.volume.folder import Folder
from tfeks.backends import uploading
from tfeks.backends.local.lock import claim
from tfeks.client import Client
from tfeks.errors import Failure, UsageError

OLD = {f"{kind}/{number}": b"old %d" % number for kind in ("cats", "dogs") for number in range(5)}
NEW = {name: content.replace(b"old", b"new") for name, content in OLD.items()} | {"birds/0": b"new"}


def version(data, path="/data/set"):
    return versions.uploaded(path, versions.catalog(data))["version"]


def sent(events):
    return [each.message for each in events if "checksums verified" in each.message][-1].split(": ")[1].split(",")[0]


def leftovers(data):
    return [
        path.name for path in (data / ".tfeks").rglob("*") if path.name.startswith(("incoming", "ready", ".tfeks-"))
    ]


@pytest.fixture
def source(tmp_path, client):
    client.upload(folder := write(tmp_path / "set", OLD))
    return folder


def test_only_other_content_is_sent_and_only_that_changes_the_version(source, data, client, events):
    first, before = version(data), os.stat(source / "cats/0")
    os.utime(source / "dogs/0", (1, 1))  # as a new checkout does
    client.upload(source)
    assert (sent(events), version(data)) == ("0 files", first)
    (source / "cats/0").write_bytes(b"OLD 0")
    os.utime(source / "cats/0", ns=(before.st_atime_ns, before.st_mtime_ns))
    client.upload(source)
    assert (sent(events), files_in(data / "set")) == ("1 file", files_in(source))
    assert version(data) != first
    client.upload(write(source, OLD))
    assert (version(data), leftovers(data)) == (first, [])


def test_what_was_changed_on_the_volume_is_sent_again(source, data, client, events):
    (data / "set/cats/0").write_bytes(b"spoilt")
    for folder in (data / "set", source):
        (folder / "dogs/4").unlink()
    (data / "set/dogs/0").unlink()
    (source / "cats/1").chmod(0o755)
    client.upload(source)
    assert (sent(events), files_in(data / "set")) == ("3 files", files_in(source))
    assert os.access(data / "set/cats/1", os.X_OK) and versions.catalog(data)["/data/set"]["files"] == 9


def test_a_listing_has_the_uploads_version_until_something_else_writes_there(source, data, client):
    def measured(path):
        return [*Folder(data).measure([path])][-1][path]["version"]

    client.upload(write(source.parent, {"labels.csv": b"a"}) / "labels.csv", "set/")
    assert measured("/data/set") == version(data) and measured("/data/set/labels.csv") == version(
        data, "/data/set/labels.csv"
    )
    (data / "set/more").touch()
    assert measured("/data/set") != version(data)


def test_files_that_the_source_has_lost_stay_and_are_named(source, data, client, events):
    (source / "cats/0").unlink()
    client.upload(source)
    assert files_in(data / "set") == OLD
    assert [each.message for each in events if each.warning][-1].startswith("/data/set keeps 1 file that set does not")


@pytest.mark.parametrize("dest", ["set", "other"])
def test_ctrl_c_changes_nothing(source, data, dest):
    def interrupt(event):
        if event.copied and event.copied[0] == event.copied[1]:
            raise KeyboardInterrupt

    first = versions.catalog(data)
    with pytest.raises(KeyboardInterrupt):
        Client(data.parent, local=True, data=data, progress=interrupt).upload(write(source, NEW), dest)
    assert (files_in(data / "set"), versions.catalog(data), (data / "other").exists()) == (OLD, first, False)


KILLED = """
import itertools, os, sys
from tfeks.client import Client
count = itertools.count()
sys.addaudithook(lambda event, _: event == "os.rename" and next(count) == int(sys.argv[1]) and os.kill(os.getpid(), 9))
Client(local=True, data="data").upload("set")
"""


@pytest.mark.slow
def test_a_kill_at_any_rename_leaves_the_old_version_or_the_new(source, data, client):
    seen, env = set(), os.environ | {"PYTHONPATH": str(REPOSITORY)}
    for number in itertools.count(0, 3):
        client.rm_path("set")
        (write(source, NEW) / "birds/0").unlink()
        client.upload(write(source, OLD))
        old = version(data)
        write(source, NEW)
        status = subprocess.run([sys.executable, "-c", KILLED, str(number)], cwd=data.parent, env=env).returncode
        is_half_moved = (data / landing.READY).exists()
        landing.settle(data)  # as every launcher does first
        assert files_in(data / "set") == (OLD if version(data) == old else NEW)
        seen.add((is_half_moved, version(data) == old))
        if status != -signal.SIGKILL:
            break
    assert (status, seen, leftovers(data)) == (0, {(False, True), (True, False), (False, False)}, [])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda source, data: (source / "leak").symlink_to("/etc/hostname"), "So nothing was uploaded"),
        (lambda source, data: (data / "set/birds").touch(), "birds: it is a file"),
        (lambda source, data: (data / "set/birds").symlink_to(source), "birds: it is a link"),
        (lambda source, data: (data / "set/birds/0").mkdir(parents=True), "0: it is a folder"),
    ],
)
def test_one_file_that_cannot_arrive_holds_back_all(source, data, client, spoil, words):
    first = version(data)
    spoil(write(source, NEW), data)
    with pytest.raises(Failure, match=words):
        client.upload(source)
    assert (OLD.items() <= files_in(data / "set").items(), version(data), leftovers(data)) == (True, first, [])


def test_two_uploads_at_once_do_not_mix(source, data, client, tmp_path):
    theirs = write(tmp_path / "theirs", OLD | {"dogs/0": b"theirs"})

    def meanwhile(event):
        if event.copied:
            client.upload(theirs, "set")

    with pytest.raises(Failure, match="another command has changed that data"):
        Client(tmp_path, local=True, data=data, progress=meanwhile).upload(write(source, {"cats/0": b"ours"}))
    assert files_in(data / "set") == files_in(theirs)


def test_data_of_a_live_run_is_neither_changed_nor_deleted(source, data, client, store, volume):
    store("a", status="running", data={"/data/set/cats": {}})
    with claim(data, "a"):
        client.upload(write(source, {"dogs/0": b"not its data"}))
        for change in (lambda: client.upload(write(source, NEW)), lambda: client.rm_path("set")):
            with pytest.raises(Failure, match="a has started on /data/set/cats"):
                change()
    with pytest.raises(Failure, match="a has started on"):  # it starts while the files are on their way
        uploading.upload(volume, source, PurePosixPath("set"), iter([[], ["a"]]).__next__, lambda _: None)
    assert files_in(data / "set") == OLD | {"dogs/0": b"not its data"}


def test_odd_names_and_the_volumes_root_work_through_the_pod(tmp_path, data, volume, events):
    names = {'a b\n"c"': b"1", "naïve/数据": b"", os.fsdecode(b"\xff"): b"2"}
    (write(tmp_path / "all", names) / "empty").mkdir()
    for expected in ("3 files", "0 files"):
        uploading.upload(volume, tmp_path / "all", PurePosixPath("."), list, events.append)
        assert sent(events) == expected
    assert names.items() <= files_in(data).items() and (data / "empty").is_dir()


def test_upload_says_what_an_epoch_costs(tmp_path, client, events):
    client.upload(write(tmp_path / "tiny", {str(number): b"x" for number in range(5000)}))
    assert "an epoch over it costs $0.01 " in events[-1].message  # 5,000 x 40 KiB at $0.03 a GB, for 5 kB of data


def test_rm_deletes_an_upload_or_a_part_and_nothing_else(source, data, client, store, tfeks):
    store("a")
    first = version(data)
    assert client.rm_path("set", confirm=lambda _: False) is None
    assert tfeks("rm", "--path", "/data/set/cats", "--yes") == "Deleted /data/set/cats.\n"
    assert (os.listdir(data / "set"), versions.catalog(data)["/data/set"]["files"]) == (["dogs"], 5)
    assert version(data) != first
    (data / "link").symlink_to(source)
    for path, words in {
        ".": "holds runs",
        "runs/a": "holds runs",
        ".tfeks": "belongs",
        "..": "outside",
        "b": "no /data/b",
    }.items():
        with pytest.raises(UsageError, match=words):
            client.rm_path(path)
    with pytest.raises(Failure, match="behind a link"):
        client.rm_path("link/cats")
    for path in ("link", "set"):
        client.rm_path(path)
    assert (sorted(os.listdir(data)), versions.catalog(data), leftovers(data)) == ([".tfeks", "runs"], {}, [])
    assert files_in(source) == OLD


def test_a_catalog_of_a_later_release_is_refused_and_left_alone(source, data, client):
    (data / versions.CATALOG).write_text(text := json.dumps({"format": 2}))
    with pytest.raises(Failure, match="from a later release"):
        client.upload(write(source, NEW))
    assert ((data / versions.CATALOG).read_text(), files_in(data / "set")) == (text, OLD)
