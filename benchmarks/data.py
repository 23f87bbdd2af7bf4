"""Uploading again, copying to the node, and reading that copy, on the test cluster and a volume with latency."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.cluster.harness import access
from tfeks.agent.launcher import staging
from tfeks.agent.volume import versions

from . import slow_volume
from .measure import TFEKS, Figures, command, interleave, report
from .transfer import make_project

FILES, FILES_IN_A_FOLDER, FILE_BYTES = 20_000, 200, 16 * 1024
EPOCHS = """
import json, os, shutil, time
from pathlib import Path
sides = {"declared": "/data/set", "local": shutil.copytree("/data/set", os.environ["TFEKS_SCRATCH_DIR"] + "/set")}
rates = {name: [] for name in sides}
for epoch in range(22):
    for name in sorted(sides, reverse=bool(epoch % 2)):
        began, size = time.perf_counter(), 0
        for folder, _, files in os.walk(sides[name]):
            for each in files:
                with open(f"{folder}/{each}", "rb") as file:
                    size += len(file.read())
        rates[name] += [size / 1e6 / (time.perf_counter() - began)] * bool(epoch)
Path(os.environ["TFEKS_RUN_DIR"], "rates.json").write_text(json.dumps(rates))
"""


def upload_twice(folder: Path) -> Figures:
    """Each time to a new path."""
    name = f"set-{uuid.uuid4().hex[:8]}" if (folder / "uploaded").exists() else "set"
    upload = command([*TFEKS, "upload", "set", name, "-C", folder])
    first = upload()["seconds"]
    (folder / "set/0/0.jpg").write_bytes(os.urandom(FILE_BYTES))
    (folder / "uploaded").touch()
    return {"first": first, "again": upload()["seconds"]}


def look_at_disk(path: Path) -> None:
    shutil.disk_usage(path)


def as_the_launcher(volume: Path, target: Path) -> None:
    measure, entries = versions.Measure("/data/set", volume), list(versions.listing(volume / "set"))
    for entry in entries:
        measure.add(entry)
    staging.copy(volume / "set", target, entries, partial(look_at_disk, target))


def with_cp(volume: Path, target: Path) -> None:
    script = 'find . -mindepth 1 -maxdepth 1 -print0 | xargs -0 -P32 -n1 cp -a -t "$0"'
    subprocess.run(["sh", "-c", script, target], cwd=volume / "set", check=True)


def copied(how: Callable[[Path, Path], None], volume: Path) -> Figures:
    time.sleep(1.5)  # so that the kernel has forgotten the files
    with tempfile.TemporaryDirectory() as target:
        began = time.perf_counter()
        how(volume, Path(target))
        seconds = time.perf_counter() - began
        if sum(path.stat().st_size for path in Path(target).glob("*/*")) != FILES * FILE_BYTES:
            raise SystemExit(f"{how.__name__} made an incomplete copy")
    return {"seconds": seconds}


def main() -> None:
    name = f"data-{uuid.uuid4().hex[:8]}"
    volume = access.make_volume(name)
    with tempfile.TemporaryDirectory() as scratch, slow_volume.mounted(volume):
        make_project(folder := Path(scratch), name)
        for number in range(FILES):
            path = folder / f"set/{number // FILES_IN_A_FOLDER}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(FILE_BYTES))
        uploads = interleave(2, tfeks=partial(upload_twice, folder))["tfeks"]
        report(
            f"Upload of {FILES:,} files with one changed / the first", uploads["again"], uploads["first"], "s", "<= 0.2"
        )

        copies = interleave(5, tfeks=partial(copied, as_the_launcher, volume), cp=partial(copied, with_cp, volume))
        report("Copy to the node / 32 cp at once", copies["tfeks"]["seconds"], copies["cp"]["seconds"], "s", "<= 1.3")

        run = {"strategy": "independent", "source": False, "command": ["python", "-c", EPOCHS], "data": ["set"]}
        (folder / "run.json").write_text(json.dumps(run | {"worker": {"replicas": 1, "gpus": 0}}))
        command([*TFEKS, "submit", "run.json", "--follow", "-C", folder])()
        (rates,) = (json.loads(path.read_text()) for path in volume.glob("runs/*/rates.json"))
        report(
            "Later epochs over declared data / the pod's own disk", rates["declared"], rates["local"], "MB/s", ">= 0.95"
        )
