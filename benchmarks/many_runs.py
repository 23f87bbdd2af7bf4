"""`tfeks status` with 2,000 stored runs against 20, on the test cluster."""

import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from tests.cluster.harness import access
from tests.support import REPOSITORY

from .measure import TFEKS, command, interleave, report
from .transfer import make_project

RUNS = {"few": 20, "many": 2000}
EPOCHS = 50
ROUNDS = 7


def store_runs(volume: Path, number: int) -> None:
    """Finished trials, each with a real run's record and a line of metrics for each epoch."""
    (stored,) = (REPOSITORY / "tests/fixtures/released/data/runs").glob("*/run.json")
    record = json.loads(stored.read_bytes()) | {"status": "succeeded", "interrupted": False, "last_output": "x" * 2500}
    record |= {"owner": "ana", "usd_per_hour": 0.526, "seconds": 3600}
    for trial in range(1, number + 1):
        run = volume / "runs" / f"digits-{trial:08x}"
        run.mkdir(parents=True)
        (run / "run.json").write_text(json.dumps(record | {"id": run.name, "trial": {"rate": 1 / trial}}, indent=2))
        rows = ({"epoch": n, "loss": 1 / (n + trial), "accuracy": 1 - 1 / (n + trial)} for n in range(EPOCHS))
        (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sides = {}
        for side, number in RUNS.items():
            name, folder = f"{side}-{uuid.uuid4().hex[:8]}", Path(scratch, side)
            store_runs(access.make_volume(name), number)
            folder.mkdir()
            make_project(folder, name)
            status = [*TFEKS, "status", "-C", str(folder)]
            if subprocess.check_output(status).count(b"succeeded") != number:
                sys.exit(f"status does not show all {number} runs")
            sides[side] = command(status)
        samples = interleave(ROUNDS, **sides)
    report("status with 2,000 runs / with 20", samples["many"]["seconds"], samples["few"]["seconds"], "s", "<= 1.5")
