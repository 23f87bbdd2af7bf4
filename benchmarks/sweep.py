"""A sweep of 27 trials with `earlyStop`, against the same trials trained to their end by plain Python."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests import environments
from tests.support import REPOSITORY, LocalProject, RunDirectory

TRIALS = EPOCHS = 27
SWEEP = {
    "lr": {"min": 1e-4, "max": 1, "log": True},
    "width": {"min": 2, "max": 64, "log": True, "integer": True},
    "dropout": {"min": 0, "max": 0.7},
}


def prepare(project: LocalProject, seed: int, trials: int = TRIALS) -> None:
    project.source.mkdir()
    shutil.copy(Path(__file__).with_name("sweep_model.py"), project.source / "train.py")
    shutil.copy(REPOSITORY / "examples/digits/digits.csv.gz", project.source)
    project.configure(
        strategy="keras",
        worker={"replicas": 1},
        hyperparameters={"seed": seed, "epochs": EPOCHS},
        sweep=SWEEP,
        search={"samples": trials, "seed": seed, "earlyStop": True},
    )


def compare(seed: int, folder: Path) -> tuple[float, int]:
    """The share of the epochs that the sweep has trained, and the place of its winner in the full sweep."""
    project, python = LocalProject(folder / "project"), environments.python("default")
    prepare(project, seed)
    project.run(python=python)
    status = json.loads(project.tfeks("status", "--local", "--json").stdout)
    runs, (sweep,) = status["runs"], status["sweeps"]
    # An epoch that was cut short counts as a whole one.
    epochs = sum(min(RunDirectory(project.data / "runs" / run["id"]).metrics[-1]["epoch"] + 1, EPOCHS) for run in runs)
    (folder / "each.json").write_text(json.dumps([run["settings"]["hyperparameters"] for run in runs]))
    command = [str(python), "train.py", "--each", str(folder / "each.json")]
    plain = subprocess.run(command, cwd=project.source, env=project.env, capture_output=True, check=True)
    scores = {run["id"]: each["val_accuracy"] for run, each in zip(runs, json.loads(plain.stdout), strict=True)}
    won = scores[sweep["best"]]
    place, ties = 1 + sum(each > won for each in scores.values()), list(scores.values()).count(won) - 1
    found = f"val_accuracy {won:.4f} against {max(scores.values()):.4f}, place {place}, tied with {ties}"
    print(f"Seed {seed}: {epochs} of {TRIALS * EPOCHS} epochs, {sweep['states']}; {found}", flush=True)
    return epochs / (TRIALS * EPOCHS), place


def main() -> None:
    results = []
    for seed in range(int(os.environ.get("SAMPLES") or 5)):
        with tempfile.TemporaryDirectory() as folder:
            results.append(compare(seed, Path(folder)))
    share, found = sum(each for each, _ in results) / len(results), sum(place <= 3 for _, place in results)
    print(f"Epochs, against the full sweep's: {share:.3f}, target <= 0.333, {'met' if share <= 1 / 3 else 'MISSED'}")
    verdict = "met" if found >= 0.8 * len(results) else "MISSED"
    print(f"Winners among the full sweep's best three: {found} of {len(results)}, target 4 of 5, {verdict}")
