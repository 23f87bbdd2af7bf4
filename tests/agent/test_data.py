"""A run is held to the data that it started on, and pods copy what it declares."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.backends.support import files_in, write
from tfeks.agent.launcher import staging
from tfeks.agent.outcomes import Fatal
from tfeks.agent.volume import mentions, versions

UPLOADS = ["/data/fold1", "/data/fold2", "/data/labels.csv", "/data/sets/a b", "/data/sets/v2", "/data/train"]
ALL = ["/data/fold1", "/data/fold2", "/data/labels.csv", "/data/sets", "/data/train"]
SCRIPT = """
    text = Path(os.environ["TFEKS_DATA_DIR"], "numbers/rows").read_text()
    with (RUN / "model").open("a") as file:
        file.write(text)
    sys.exit(Path(os.environ["TEST_PROJECT"], "fail").exists())
"""


@pytest.mark.parametrize(
    ("text", "used"),
    [
        ("open('data/train')", []),
        ("f'{root}/data/train', './data', 'https://a.example/data/train', '/data/runs/a', '/database'", []),
        ("open('/data/labels.csv')", ["/data/labels.csv"]),
        ("Path(environ['TFEKS_DATA_DIR'], 'sets', 'a b'), retrain", ["/data/sets/a b"]),
        ("walk('/data/sets')", ["/data/sets"]),
        ("'/data/labels.csv', f'/data/fold{n}'", ALL[:3]),
        ("'/data/labels.csv', '/data/fold' + n", ALL[:3]),
        ("${IMAGES:-/data/train}", ["/data/train"]),
        ("listdir('/data')", ALL),
        ("glob('/data/*/x'), train()", ALL),
    ],
)
def test_a_run_uses_the_uploads_that_it_names_or_else_all(text, used):
    assert mentions.used(text, UPLOADS) == used


def test_a_copy_equals_what_cp_makes(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_PIECE", 1000)
    source = write(tmp_path / "source", {"a/b/large": os.urandom(3500), "a/empty": b"", "run me": b"#"})
    (source / "none").mkdir()
    (source / "run me").chmod(0o755)
    for name, target in {"inside": "a/b", "outside": "../other", "loop": "."}.items():
        (source / name).symlink_to(target)
    subprocess.run(["cp", "-a", source, tmp_path / "plain"], check=True)
    (tmp_path / "ours").mkdir()
    staging.copy(source, tmp_path / "ours", list(versions.listing(source)), lambda: None)

    def described(top):
        found = {path.relative_to(top): path for path in top.rglob("*")}
        links = {name: os.readlink(path) for name, path in found.items() if path.is_symlink()}
        files = {name: (path.stat().st_mode, path.stat().st_mtime_ns) for name, path in found.items() if path.is_file()}
        return sorted(found), links, files, files_in(top)

    assert described(tmp_path / "ours") == described(tmp_path / "plain")


def test_a_file_that_changes_during_the_copy_fails_it(tmp_path):
    source = write(tmp_path, {"rows": b"12"}) / "rows"
    entries = list(versions.listing(source))
    source.write_bytes(b"1")
    with pytest.raises(Fatal, match="rows changed while it was copied"):
        staging.copy(source, tmp_path / "copy", entries, lambda: None)


def upload(local, rows, name="numbers"):
    done = local.in_process("upload", "--local", write(local.directory / name, {"rows": rows}))
    assert done.returncode == 0, done.stderr
    return done.stderr


def start(local, **training):
    local.configure(SCRIPT, strategy="independent", worker={"replicas": 1}, backoffLimit=0, **training)
    upload(local, b"1")
    return local.run_directory()


def status(local):
    return json.loads(local.in_process("status", "--local", "--json").stdout)["runs"][0]


@pytest.mark.slow
@pytest.mark.parametrize("training", [{}, {"data": "numbers"}], ids=["named", "declared"])
def test_a_success_on_other_data_is_no_success(local, training):
    run = start(local, **training)
    upload(local, b"a", "letters")
    assert local.run().returncode == 0
    first = status(local)["data"]["/data/numbers"]["version"]
    upload(local, b"b", "letters")
    assert f"version {first}" in upload(local, b"1")
    assert "has already succeeded" in local.run().stderr

    assert f"{run.path.name} started on an earlier version" in upload(local, b"2")
    done = local.run()
    assert (done.returncode, "its data has changed since it started: /data/numbers" in done.stderr) == (1, True)
    assert (status(local)["changed_data"], local.in_process("wait", "--local").returncode) == (["/data/numbers"], 1)
    assert local.run("--set=name=other").returncode == 0
    compared = json.loads(local.in_process("diff", "--local", "--json", "digits", "other").stdout)
    assert compared["data"]["/data/numbers"][0] == first != compared["data"]["/data/numbers"][1]
    assert first in local.in_process("diff", "--local", "digits", "other").stdout

    assert local.tfeks("retry", "--local", "digits", "--from-scratch").returncode == 0
    assert (run.text("model"), local.run().returncode) == ("2", 0)


@pytest.mark.slow
def test_a_run_resumes_on_other_data_only_when_asked(local, monkeypatch):
    run = start(local, data=["/data/numbers/"])
    (local.directory / "fail").touch()
    assert local.run().returncode == 1
    (local.directory / "fail").unlink()
    (local.data / "numbers/rows").write_text("2")  # not by an upload
    for done in (local.run(), local.tfeks("retry", "--local", "digits")):
        assert (done.returncode, "--changed-data" in done.stderr, run.text("model")) == (1, True, "1")
    monkeypatch.setattr("tfeks.backends.data.refuse_changed", lambda *_, **__: None)  # as under Pulumi
    assert local.in_process("run", "--python", sys.executable).returncode == 1
    assert ("--changed-data" in run.record["reason"], run.text("model")) == (True, "1")
    done = local.tfeks("retry", "--local", "digits", "--changed-data")
    assert (done.returncode, run.text("model"), "It began on other data" in done.stdout) == (0, "12", True)


@pytest.mark.slow
@pytest.mark.parametrize("is_the_run_old", [False, True])
def test_data_that_an_earlier_release_uploaded_is_covered_too(local, is_the_run_old):
    run = start(local)
    shutil.rmtree(local.data / versions.FOLDER)
    assert local.run().returncode == 0
    if is_the_run_old:
        (run.path / "run.json").write_text(json.dumps({key: each for key, each in run.record.items() if key != "data"}))
    upload(local, b"a", "letters")
    assert local.run().returncode == 0
    upload(local, b"2")
    assert "its data has changed" in local.run().stderr


def test_declared_data_must_be_there(local):
    local.configure("pass", data=["nubmers"])
    assert "there is no /data/nubmers. `tfeks upload` brings it" in local.run().stderr
