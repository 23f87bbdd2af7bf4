"""Time and peak memory of `tfeks upload` and `tfeks fetch` for one 1 GiB file, on the test cluster."""

import filecmp
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from tests.cluster.harness import access

from .measure import TFEKS, command

MIB = 2**20
SIZE_MIB = 1024
TARGET_MB = 200


def make_project(folder: Path, name: str) -> None:
    config = {
        "tfeks:cluster": {"existing": {"context": access.CONTEXT}, "namespace": name},
        "tfeks:storage": {"storageClass": name},
        "tfeks:training": {"enabled": False, "image": access.PYTHON_IMAGE},
    }
    (folder / "Pulumi.yaml").write_text("name: tfeks\nruntime: python\n")
    (folder / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
    access.kubectl("apply", "--filename=-", stdin=subprocess.check_output([*TFEKS, "render", "-C", folder], text=True))
    access.kubectl("wait", "--namespace", name, "pvc", "--all", "--for=jsonpath={.status.phase}=Bound", "--timeout=2m")


def measure(folder: Path, *arguments: str) -> float:
    """Prints one command's figures, and returns its peak resident memory in MB."""
    figures = command([*TFEKS, *arguments, "-C", folder])()
    seconds, megabytes = figures["seconds"], figures["memory"]
    print(f"{arguments[0]:<6} 1 GiB: {seconds:.1f} s with the pod's start, {SIZE_MIB / seconds:.0f} MiB/s, ", end="")
    print(f"peak memory {megabytes:.0f} MB (target: under {TARGET_MB})", flush=True)
    return megabytes


def main() -> None:
    name = f"transfer-{uuid.uuid4().hex[:8]}"
    access.make_volume(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_project(folder, name)
        with (folder / "blob").open("wb") as file:
            for _ in range(SIZE_MIB):
                file.write(os.urandom(MIB))
        peak = max(measure(folder, "upload", "blob", "runs/benchmark/"), measure(folder, "fetch", "benchmark"))
        if not filecmp.cmp(folder / "blob", folder / "results/benchmark/blob", shallow=False):
            sys.exit("the fetched file differs from the uploaded one")
    if peak >= TARGET_MB:
        sys.exit("the memory target is missed")
