"""The transfer pod, and copies through its real server."""

import ast
import json
import os
from contextlib import closing
from functools import partial

import kubernetes_validate
import pytest

from tests.backends.support import copied, files_in, server, write
from tfeks.agent.volume.copying import items_of, read_files, write_files
from tfeks.agent.volume.wire import BLOCK, WINDOW
from tfeks.backends.files import copy
from tfeks.backends.kubernetes import transfer
from tfeks.catalog import versions
from tfeks.config import parse
from tfeks.errors import Failure
from tfeks.manifests import build
from tfeks.manifests.common import GROUP_LABEL, RUN_LABEL
from tfeks.manifests.transfer import job as transfer_job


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
    assert files_in(data / "runs/back") == files_in(tmp_path / "back") == files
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
    assert files_in(tmp_path / "a") == {"steps/3/model": b"weights", "best/model": b"weights"}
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
    assert files_in(outside) == {"file": b"old"}
    assert (data / "file").read_bytes() == source.read_bytes()


def test_the_server_leaves_and_tidies_up_when_its_client_goes_silent(data):
    with server(data, idle_seconds=1) as (process, wire):
        for item in ({"method": "write"}, {"file": "file", "executable": False}, b"n" * BLOCK):
            wire.send(item)
        assert process.wait(timeout=60) == 1
    assert files_in(data) == {}


def test_the_server_sends_no_more_than_a_window_ahead_of_its_client(data):
    write(data, {"runs/a/big": bytes(3 * WINDOW)})
    with server(data) as (process, wire):
        wire.send({"method": "read", "arguments": [{"a": ["big"]}]})
        process.stdin.close()
        assert WINDOW <= len(process.stdout.read()) < WINDOW + 2 * BLOCK  # read, but never acknowledged


def test_a_fetch_that_fails_here_does_not_spoil_the_next_request(tmp_path, data, volume):
    write(data, {"runs/a/model": b"weights"})
    write(tmp_path, {"a": b"in the way"})
    with pytest.raises(Failure, match="cannot write"), closing(volume.read({"a": ["."]})) as items:
        copied(items, tmp_path)
    assert volume.run_ids() == ["a"]


def test_what_runs_in_the_pod_parses_as_python_3_9():
    for source in json.loads(transfer.server_source()).values():
        ast.parse(source, feature_version=(3, 9))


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


def pod_of(job):
    return job["spec"]["template"]["spec"]


def test_on_eks_the_transfer_pod_needs_no_gpu_node(tmp_path):
    job = transfer_job(parse({}, tmp_path, "us-west-2").run.platform, "transfer")
    kubernetes_validate.validate(job, versions.DEFAULT_KUBERNETES, strict=True)
    assert pod_of(job)["nodeSelector"] == {GROUP_LABEL: "system"}
    assert "tolerations" not in pod_of(job)
    assert RUN_LABEL not in job["metadata"]["labels"]


def test_with_a_read_write_once_claim_the_transfer_pod_is_placed_as_training_is(tmp_path):
    raw = {
        "cluster": {"existing": {"context": "test"}},
        "storage": {"accessMode": "ReadWriteOnce"},
        "training": {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "team", "operator": "Exists"}]},
    }
    config = parse(raw, tmp_path)
    ours, training = pod_of(transfer_job(config.run.platform, "transfer")), pod_of(build(config).runs[0].job)
    for key in ("affinity", "nodeSelector", "tolerations"):
        assert ours[key] == training[key]
