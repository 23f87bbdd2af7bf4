"""Copies through the real pod-side server, which here is a local process on pipes."""

import ast
import io
import json
import os
import select
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from infra.cli.common import Failure, UsageError
from infra.cli.logs import Reader
from infra.cli.remote import transfer_pod, trees
from infra.cli.remote.progress import copying
from infra.cli.remote.states import RunStatus
from infra.cli.remote.volume import Volume
from infra.cli.remote.wire import BLOCK, Lost, Refused, Wire
from infra.cli.upload import destination


class Pipes:
    def __init__(self, process):
        self.process = process

    def read(self, size):
        data = b""
        while len(data) < size and (part := self.process.stdout.read(size - len(data))):
            data += part
        return data

    def write(self, data):
        try:
            while data:
                data = data[self.process.stdin.write(data) :]
        except BrokenPipeError:
            raise Lost("broken pipe") from None

    def has_input(self):
        return bool(select.select([self.process.stdout], [], [], 0)[0])


@contextmanager
def server(data: Path, idle_seconds=60):
    arguments = [transfer_pod.BOOTSTRAP, data, data.parent / "lock", str(idle_seconds)]
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", *arguments]  # -S: the standard library alone
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        pipes = Pipes(process)
        pipes.write(transfer_pod.server_source())
        yield pipes


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def volume(data):
    with closing(Volume(lambda: server(data))) as opened:
        yield opened


def write(root: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def contents(root: Path) -> dict[str, bytes]:
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def recording(sources, tally=None) -> bytes:
    stream = io.BytesIO()
    trees.send(Wire(stream.read, stream.write), sources, tally or trees.Tally())
    return stream.getvalue()


def replay(recorded: bytes, root: Path) -> trees.Tally:
    stream, tally = io.BytesIO(recorded), trees.Tally()
    trees.receive(Wire(stream.read, stream.write), root, tally)
    return tally


def test_a_folder_comes_back_as_it_went_up(tmp_path, data, volume):
    files = {
        "big.bin": os.urandom(3 * BLOCK + 1),
        "empty": b"",
        "a b/\u6570\u636e/run.sh": b"#!/bin/sh\n",
        "n" * 255: b"x",
    }
    source = write(tmp_path / "source", files)
    (source / "a b/\u6570\u636e/run.sh").chmod(0o755)
    (source / "hollow").mkdir()
    up, down = trees.Tally(), trees.Tally()
    volume.upload({"sets/one": source}, up)
    volume.fetch({"back": "sets/one"}, tmp_path, down)
    assert contents(data / "sets/one") == contents(tmp_path / "back") == files
    assert os.access(tmp_path / "back/a b/\u6570\u636e/run.sh", os.X_OK)
    assert (tmp_path / "back/hollow").is_dir()
    assert (up.files, up.bytes, up.total) == (down.files, down.bytes, down.total)
    assert down.bytes == down.total == sum(map(len, files.values()))


def test_links_never_carry_a_file_from_outside_the_folder(tmp_path, data, volume):
    write(data, {"runs/a/model": b"weights", "private": b"private"})
    for name, target in {"best": "model", "leak": "../../private", "up": "..", "loop": "loop"}.items():
        (data / "runs/a" / name).symlink_to(target)
    os.mkfifo(data / "runs/a/pipe")
    tally = trees.Tally()
    volume.fetch({"a": "runs/a"}, tmp_path, tally)
    assert contents(tmp_path / "a") == {"model": b"weights", "best": b"weights"}
    assert not any(path.is_symlink() for path in (tmp_path / "a").iterdir())
    assert [note.split()[0] for note in tally.notes] == ["a/leak", "a/loop", "a/pipe", "a/up"]


def test_an_upload_does_not_write_through_a_link_on_the_volume(tmp_path, data, volume):
    outside = write(tmp_path / "outside", {"file": b"old"})
    (data / "linked").symlink_to(outside)
    (data / "file").symlink_to(outside / "file")
    source = write(tmp_path, {"new": os.urandom(20 * BLOCK)}) / "new"
    with pytest.raises(Failure, match="linked is a link"):
        volume.upload({"linked/file": source}, trees.Tally())
    volume.upload({"file": source}, trees.Tally())
    assert contents(outside) == {"file": b"old"}
    assert (data / "file").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{root}/escaped"])
def test_a_name_that_leaves_the_target_is_refused(tmp_path, data, name):
    source = write(tmp_path, {"file": b"x"}) / "file"
    with pytest.raises(Refused, match="outside the target"):
        replay(recording({name.format(root=tmp_path): source}), data)
    assert contents(tmp_path) == {"file": b"x"}


@pytest.mark.parametrize(
    ("harm", "error"),
    [(lambda sent: sent[: len(sent) // 2], Lost), (lambda sent: sent.replace(b"nnnn", b"nnnm", 1), Refused)],
    ids=["cut off", "one byte changed"],
)
def test_a_harmed_copy_leaves_the_old_file_and_nothing_else(tmp_path, data, harm, error):
    write(data, {"file": b"old"})
    source = write(tmp_path, {"new": b"n" * 3 * BLOCK}) / "new"
    with pytest.raises(error):
        replay(harm(recording({"file": source})), data)
    assert contents(data) == {"file": b"old"}


def test_the_server_leaves_and_tidies_up_when_its_client_goes_silent(tmp_path, data):
    sent = recording({"file": write(tmp_path, {"new": b"n" * 3 * BLOCK}) / "new"})
    with server(data, idle_seconds=1) as pipes:
        Wire(pipes.read, pipes.write).send({"operation": "upload"})
        pipes.write(sent[: 2 * BLOCK])
        assert pipes.process.wait(timeout=60) == 1
    assert contents(data) == {}


class Meddling(trees.Tally):
    """Changes the source after a block has been sent, as a running job would."""

    def __init__(self, change, times):
        super().__init__()
        self.change, self.times = change, times

    def count(self, item):
        super().count(item)
        if isinstance(item, bytes) and self.times:
            self.times -= 1
            self.change()


def test_a_growing_file_arrives_as_it_was(tmp_path, data):
    log = write(tmp_path, {"log": b"a" * 2 * BLOCK}) / "log"

    def append():
        with log.open("ab") as file:
            file.write(b"more")

    tally = replay(recording({"log": log}, Meddling(append, times=99)), data)
    assert contents(data) == {"log": b"a" * 2 * BLOCK}
    assert "still growing" in tally.notes[0]


@pytest.mark.parametrize("size", [BLOCK, 3 * BLOCK])
def test_a_rewritten_file_is_sent_again_and_never_as_a_mixture(tmp_path, data, size):
    model = write(tmp_path, {"model": b"a" * 2 * BLOCK}) / "model"
    tally = replay(recording({"model": model}, Meddling(lambda: model.write_bytes(b"b" * size), times=1)), data)
    assert contents(data) == {"model": b"b" * size}
    assert (tally.files, tally.bytes) == (1, size)


def test_a_file_that_never_settles_is_left_out_and_fails_the_command(tmp_path, data, capsys):
    source = write(tmp_path / "run", {"busy": b"a" * 99, "calm": b"calm"})
    shrink = Meddling(lambda: os.truncate(source / "busy", (source / "busy").stat().st_size - 1), times=99)
    stream = io.BytesIO(recording({".": source}, shrink))
    with pytest.raises(Failure, match="1 file could not be copied"), copying("Fetch") as tally:
        trees.receive(Wire(stream.read, stream.write), data, tally)
    assert contents(data) == {"calm": b"calm"}
    assert "busy keeps being rewritten" in capsys.readouterr().err


def test_a_checkpoint_deleted_during_the_copy_is_only_noted(tmp_path, data):
    source = write(tmp_path / "run", {"a": b"a", "old": b"old"})
    tally = replay(recording({".": source}, Meddling((source / "old").unlink, times=1)), data)
    assert (contents(data), tally.missed) == ({"a": b"a"}, [])
    assert "old was deleted" in tally.notes[0]


@pytest.mark.parametrize("given", ["sets/a", "/data/sets/a", "./sets//a/"])
def test_a_destination_may_be_written_with_or_without_the_mount(given):
    assert str(destination(given)) == "sets/a"


@pytest.mark.parametrize("given", ["/etc/x", "/database", "../x", "/data/../x", ".tfeks/x", "/data/.tfeks"])
def test_a_destination_outside_the_users_part_of_the_volume_is_refused(given):
    with pytest.raises(UsageError):
        destination(given)


def test_what_runs_in_the_pod_parses_as_python_3_9():
    for source in json.loads(transfer_pod.server_source()).values():
        ast.parse(source, feature_version=(3, 9))


def logged(reader: Reader, last=False) -> str:
    return "".join(reader.lines(last=last))


def append(data: Path, run: str, task: str, content: bytes) -> None:
    (data / "runs" / run / "logs").mkdir(parents=True, exist_ok=True)
    with (data / "runs" / run / "logs" / f"{task}.log").open("ab") as file:
        file.write(content)


def test_following_waits_for_the_chief_and_prints_each_line_once_and_whole(data, volume):
    reader = Reader(volume, [RunStatus("a", settings={"commands": {"chief": [], "worker": []}})], None)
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
    assert logged(Reader(volume, [RunStatus("a")], None)) == "[bold]1%\n2%\ufffd\n"


def test_lines_of_several_logs_say_whose_they_are(data, volume):
    for run, task in (("a", "ps-0"), ("a", "worker-0"), ("b", "worker-0")):
        append(data, run, task, b"hello\n")
    text = logged(Reader(volume, [RunStatus("a"), RunStatus("b")], "all"))
    assert text.splitlines() == ["[a ps-0] hello", "[a worker-0] hello", "[b worker-0] hello"]


def test_following_goes_on_in_a_new_pod_when_the_old_one_has_left(data):
    started = []

    @contextmanager
    def opener():
        with server(data) as pipes:
            started.append(pipes.process)
            yield pipes

    with closing(Volume(opener)) as volume:
        reader = Reader(volume, [RunStatus("a")], None)
        append(data, "a", "worker-0", b"one\n")
        assert logged(reader) == "one\n"
        started[0].kill()
        started[0].wait()
        append(data, "a", "worker-0", b"two\n")
        assert logged(reader) == "two\n"
