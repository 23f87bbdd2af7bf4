"""`tfeks upload` and `tfeks fetch` of many small files, against a pod and `kubectl cp` each way, on the cluster."""

import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.cluster.harness import access
from tfeks.config import load
from tfeks.manifests import transfer

from .measure import TFEKS, Figures, command, interleave, report
from .transfer import make_project

FILES, FILES_IN_A_FOLDER, FILE_BYTES = 20_000, 200, 2048
ROUNDS = 3


def kubectl_cp(folder: Path, source: str, target: str) -> Callable[[], Figures]:
    """POD in a path stands for a new pod, which is like the one that tfeks starts."""
    platform = load(folder, None, need_region=False).run.platform
    kubectl = partial(access.kubectl, f"--namespace={platform.namespace}")

    def run() -> Figures:
        name = f"copy-{uuid.uuid4().hex[:8]}"
        spec = transfer.job(platform, name)["spec"]["template"]["spec"]
        metadata = {"name": name, "namespace": platform.namespace}
        began = time.perf_counter()
        access.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=2m")
        kubectl("cp", source.replace("POD:", f"{name}:"), target.replace("POD:", f"{name}:"))
        kubectl("delete", f"pod/{name}", "--wait=false")
        return {"seconds": time.perf_counter() - began}

    return run


def there_and_back(up: Callable[[], Figures], down: Callable[[], Figures], *copies: Path) -> Figures:
    for copy in copies:
        copy.parent.mkdir(exist_ok=True)
        copy.parent.chmod(0o777)  # the pod's user writes here
    upload, fetch = up()["seconds"], down()["seconds"]
    for copy in copies:
        if sum(path.stat().st_size for path in copy.glob("*/*")) != FILES * FILE_BYTES:
            sys.exit(f"{copy} is incomplete")
        shutil.rmtree(copy)
    return {"upload": upload, "fetch": fetch, "both": upload + fetch}


def main() -> None:
    name = f"small-{uuid.uuid4().hex[:8]}"
    volume = access.make_volume(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_project(folder, name)
        for number in range(FILES):
            path = folder / f"set/{number // FILES_IN_A_FOLDER}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(FILE_BYTES))
        copies = volume / "runs/set", folder / "results/set"
        ours = (
            command([*TFEKS, "upload", "set", "runs/set", "-C", folder]),
            command([*TFEKS, "fetch", "set", "-C", folder]),
        )
        stored = "POD:/data/runs/set"
        theirs = kubectl_cp(folder, f"{folder}/set", stored), kubectl_cp(folder, stored, str(copies[1]))
        samples = interleave(
            ROUNDS, tfeks=partial(there_and_back, *ours, *copies), kubectl=partial(there_and_back, *theirs, *copies)
        )
    for figure, title in (("both", "Upload and fetch"), ("upload", "Upload"), ("fetch", "Fetch")):
        sides = samples["tfeks"][figure], samples["kubectl"][figure]
        report(f"{title} of {FILES:,} small files / a pod and kubectl cp", *sides, "s", "<= 1.3")
