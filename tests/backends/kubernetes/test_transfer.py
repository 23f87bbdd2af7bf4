"""Copies through the real pod-side server, which here is a local process on pipes."""

import ast
import io
import itertools
import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfeks.agent.volume.copying import items_of, read_files, write_files
from tfeks.agent.volume.wire import BLOCK, WINDOW, Disconnected, TransferError, Wire
from tfeks.backends.files import copy, destination
from tfeks.backends.kubernetes import transfer
from tfeks.backends.logs import LogReader
from tfeks.backends.status import RunStatus
from tfeks.errors import Failure, UsageError


@contextmanager
def server(data: Path, idle_seconds=60):
    """Yields the process, and a wire to it."""
    arguments = [transfer.BOOTSTRAP, data, data.parent / "lock", str(idle_seconds)]
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", *arguments]  # -S: the standard library alone

    def send(content):
        try:
            while content:
                content = content[os.write(process.stdin.fileno(), content) :]
        except BrokenPipeError:
            raise Disconnected("broken pipe") from None

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        send(transfer.server_source())
        yield process, Wire(process.stdout.read, send)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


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


def write(root: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def contents(root: Path) -> dict[str, bytes]:
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def copied(items, target) -> list[str]:
    """Copies into a folder or a volume, and returns what is said about it."""
    events = []
    copy("Copy", items, partial(write_files, root=target) if isinstance(target, Path) else target.write, events.append)
    return [event.message for event in events if not event.copied]


def test_a_folder_comes_back_as_it_went_up(tmp_path, data, volume):
    files = {
        "big.bin": os.urandom(WINDOW + 4 * BLOCK + 1),
        "empty": b"",
        "a b/\u6570\u636e/run.sh": b"#!/bin/sh\n",
        "n" * 255: b"x",
    }
    source = write(tmp_path / "source", files)
    (source / "a b/\u6570\u636e/run.sh").chmod(0o755)
    (source / "hollow").mkdir()
    up = copied(read_files({"runs/back": source}), volume)
    down = copied(volume.read({"back": ["."]}), tmp_path)
    assert contents(data / "runs/back") == contents(tmp_path / "back") == files
    assert os.access(tmp_path / "back/a b/\u6570\u636e/run.sh", os.X_OK)
    assert (tmp_path / "back/hollow").is_dir()
    assert up == down == ["Copy: 4 files, 5.2 MB, checksums verified."]


def test_a_link_never_carries_a_file_from_outside_the_run_and_the_copy_then_fails(tmp_path, data, volume):
    write(data, {"runs/a/steps/3/model": b"weights", "private": b"private"})
    links = {"best": "steps/3", "leak": "../../private", "loop": "loop", "steps/up": "..", "log": "/tmp/.cache/gone"}
    for name, target in links.items():
        (data / "runs/a" / name).symlink_to(target)
    os.mkfifo(data / "runs/a/pipe")
    events = []
    with pytest.raises(Failure, match="2 files could not be copied"):
        copy("Fetch", volume.read({"a": ["."]}), partial(write_files, root=tmp_path), events.append)
    assert contents(tmp_path / "a") == {"steps/3/model": b"weights", "best/model": b"weights"}
    assert not any(path.is_symlink() for path in (tmp_path / "a").rglob("*"))
    said = [event.message.split()[0] for event in events if event.warning]
    assert said == ["a/leak", "a/loop", "a/log", "a/pipe", "a/steps/up"]


def test_an_upload_does_not_write_through_a_link_on_the_volume(tmp_path, data, volume):
    outside = write(tmp_path / "outside", {"file": b"old"})
    (data / "linked").symlink_to(outside)
    (data / "file").symlink_to(outside / "file")
    source = write(tmp_path, {"new": os.urandom(20 * BLOCK)}) / "new"
    with pytest.raises(Failure, match="linked is a link"):
        volume.write(read_files({"linked/file": source}))
    volume.write(read_files({"file": source}))
    assert contents(outside) == {"file": b"old"}
    assert (data / "file").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{root}/escaped"])
def test_a_name_that_leaves_the_target_is_refused(tmp_path, data, name):
    source = write(tmp_path, {"file": b"x"}) / "file"
    with pytest.raises(TransferError, match="outside the target"):
        write_files(read_files({name.format(root=tmp_path): source}), data)
    assert contents(tmp_path) == {"file": b"x"}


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
    assert contents(data) == {"file": b"old"}


def test_the_server_leaves_and_tidies_up_when_its_client_goes_silent(data):
    with server(data, idle_seconds=1) as (process, wire):
        for item in ({"method": "write"}, {"file": "file", "executable": False}, b"n" * BLOCK):
            wire.send(item)
        assert process.wait(timeout=60) == 1
    assert contents(data) == {}


def test_the_server_sends_no_more_than_a_window_ahead_of_its_client(data):
    write(data, {"runs/a/big": bytes(3 * WINDOW)})
    with server(data, idle_seconds=1) as (process, wire):
        wire.send({"method": "read", "arguments": [{"a": ["big"]}]})
        assert WINDOW <= len(process.stdout.read()) < WINDOW + 2 * BLOCK  # read, but never acknowledged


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
    assert contents(data) == {"name/kept": b"kept"}


def test_a_fetch_that_fails_here_does_not_spoil_the_next_request(tmp_path, data, volume):
    write(data, {"runs/a/model": b"weights"})
    write(tmp_path, {"a": b"in the way"})
    with pytest.raises(Failure, match="cannot write"), closing(volume.read({"a": ["."]})) as items:
        copied(items, tmp_path)
    assert volume.run_ids() == ["a"]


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
    assert contents(data) == {"log": b"a" * 2 * BLOCK}
    assert "still growing" in said[0]


@pytest.mark.parametrize("size", [BLOCK, 3 * BLOCK])
def test_a_rewritten_file_is_sent_again_and_never_as_a_mixture(tmp_path, data, size):
    model = write(tmp_path, {"model": b"a" * 2 * BLOCK}) / "model"
    said = copied(meddled({"model": model}, lambda: model.write_bytes(b"b" * size), times=1), data)
    assert contents(data) == {"model": b"b" * size}
    assert said == [f"Copy: 1 file, {size / 1000:.1f} kB, checksums verified."]


def test_a_file_that_never_settles_is_left_out_and_fails_the_command(tmp_path, data):
    source = write(tmp_path / "run", {"busy": b"a" * 99, "calm": b"calm"})
    items = meddled({".": source}, lambda: os.truncate(source / "busy", (source / "busy").stat().st_size - 1), times=99)
    events = []
    with pytest.raises(Failure, match="1 file could not be copied"):
        copy("Fetch", items, partial(write_files, root=data), events.append)
    assert contents(data) == {"calm": b"calm"}
    assert "busy keeps being rewritten" in events[-2].message


def test_a_file_that_is_deleted_during_the_copy_fails_it(tmp_path, data):
    source, events = write(tmp_path / "run", {"a": b"a", "old": b"old"}), []
    items = meddled({".": source}, (source / "old").unlink, times=1)
    with pytest.raises(Failure, match="1 file could not be copied"):
        copy("Fetch", items, partial(write_files, root=data), events.append)
    assert "old was deleted" in events[-2].message


@pytest.mark.parametrize("given", ["sets/a", "/data/sets/a", "./sets//a/"])
def test_a_destination_may_be_written_with_or_without_the_mount(given):
    assert str(destination(given)) == "sets/a"


@pytest.mark.parametrize("given", ["/etc/x", "/database", "../x", "/data/../x", ".tfeks/x", "/data/.tfeks"])
def test_a_destination_outside_the_users_part_of_the_volume_is_refused(given):
    with pytest.raises(UsageError):
        destination(given)


def test_what_runs_in_the_pod_parses_as_python_3_9():
    for source in json.loads(transfer.server_source()).values():
        ast.parse(source, feature_version=(3, 9))


def logged(reader: LogReader, last=False) -> str:
    return "".join(reader.read(last=last))


def append(data: Path, run: str, task: str, content: bytes) -> None:
    (data / "runs" / run / "logs").mkdir(parents=True, exist_ok=True)
    with (data / "runs" / run / "logs" / f"{task}.log").open("ab") as file:
        file.write(content)


def test_following_waits_for_the_chief_and_prints_each_line_once_and_whole(data, volume):
    reader = LogReader(volume, [RunStatus("a", settings={"commands": {"chief": [], "worker": []}})], None)
    append(data, "a", "worker-0", b"not the lead\n")
    assert logged(reader) == ""
    append(data, "a", "chief-0", b"one\ncaf\xc3")
    assert logged(reader) == "one\n"
    append(data, "a", "chief-0", b"\xa9\r")
    assert logged(reader) == ""
    append(data, "a", "chief-0", b"\nno end")
    assert logged(reader, last=True) == "caf\u00e9\nno end\n"


def test_logs_cannot_drive_the_terminal(data, volume):
    append(data, "a", "worker-0", b"\x1b]0;title\x07\x1b[2J[bold]1%\r2%\x08\xc2\x9b\xff\n")
    assert logged(LogReader(volume, [RunStatus("a")], None)) == "[bold]1%\n2%\ufffd\n"


def test_lines_of_several_logs_say_whose_they_are(data, volume):
    for run, task in (("a", "ps-0"), ("a", "worker-0"), ("b", "worker-0")):
        append(data, run, task, b"hello\n")
    text = logged(LogReader(volume, [RunStatus("a"), RunStatus("b")], "all"))
    assert text.splitlines() == ["[a ps-0] hello", "[a worker-0] hello", "[b worker-0] hello"]


def test_the_setup_log_comes_before_the_leads(data, volume):
    append(data, "a", "chief-0", b"training\n")
    append(data, "a", "setup", b"downloading\n")
    assert logged(LogReader(volume, [RunStatus("a")], None)) == "[setup] downloading\ntraining\n"
    assert logged(LogReader(volume, [RunStatus("a")], "chief-0")) == "training\n"


def test_following_goes_on_in_a_new_pod_when_the_old_one_has_left(data, volume, processes):
    reader = LogReader(volume, [RunStatus("a")], None)
    append(data, "a", "worker-0", b"one\n")
    assert logged(reader) == "one\n"
    processes[0].kill()
    processes[0].wait()
    append(data, "a", "worker-0", b"two\n")
    assert logged(reader) == "two\n"


def test_small_files_are_put_read_listed_and_removed_through_the_server(data, volume):
    volume.write(items_of("runs/a/deep/note", "caf\u00e9".encode()))
    write(data, {"large": bytes(16 * 2**20), "larger": bytes(16 * 2**20 + 1)})
    assert (volume.content("runs/a/deep/note"), volume.content("absent")) == ("caf\u00e9".encode(), None)
    assert len(volume.content("large")) == 16 * 2**20
    assert [entry["name"] for entry in volume.entries(".")] == ["large", "larger", "runs"]
    volume.remove("a")
    volume.sweep_up()
    assert list((data / "runs").iterdir()) == []
    with pytest.raises(Failure, match="larger than 16 MiB"):
        volume.content("larger")
