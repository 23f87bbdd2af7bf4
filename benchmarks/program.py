"""The Pulumi program, `validate` and `render`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .measure import TFEKS, command, interleave, report

ROUNDS = 5
# The SDKs load their modules lazily, so the baseline is exactly those that one run of the program has loaded.
LIST_MODULES = """
import sys, types
from tests.infra import mocks
mocks.run(mocks.REGION)
print(*(name for name, module in sys.modules.items() if name.startswith("pulumi") and type(module) is types.ModuleType))
"""
IMPORT_MODULES = "import importlib, sys\nfor name in sys.argv[1:]: vars(importlib.import_module(name))"


def stack(training: dict[str, Any]) -> dict[str, Any]:
    cluster = {"gpuNodes": {"maxSize": 256}}
    return {"aws:region": "us-west-2", "tfeks:cluster": cluster, "tfeks:training": training}


def sweep(trials: int) -> dict[str, Any]:
    return stack({"worker": {"replicas": 1}, "sweep": {"seed": list(range(trials))}})


def under_mocks(config: dict[str, Any]) -> list[str]:
    return [sys.executable, "-m", "tests.infra.mocks", json.dumps(config)]


def render(folder: Path, name: str, config: dict[str, Any]) -> list[str]:
    (folder / "Pulumi.yaml").write_text("name: tfeks\n")
    (folder / f"Pulumi.{name}.yaml").write_text(json.dumps({"config": config}))
    return [*TFEKS, "render", "-C", str(folder), "-s", name]


def main() -> None:
    modules = subprocess.check_output([sys.executable, "-c", LIST_MODULES], text=True).split()
    subprocess.run([*TFEKS, "validate", "-s", "dev"], check=True, stdout=subprocess.DEVNULL)  # compiles bytecode
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        got = interleave(
            ROUNDS,
            imports=command([sys.executable, "-c", IMPORT_MODULES, *modules]),
            program=command(under_mocks({"aws:region": "us-west-2"})),
            validate=command([*TFEKS, "validate", "-s", "dev"]),
            render10=command(render(folder, "ten", sweep(10))),
            render100=command(render(folder, "hundred", sweep(100))),
            program10=command(under_mocks(sweep(10))),
            program100=command(under_mocks(sweep(100))),
        )
        small, large = (
            len(subprocess.check_output(render(folder, "size", stack({"worker": {"replicas": count}})))) / 1000
            for count in (2, 256)
        )
    for title, ours, baseline, figure, target in (
        ("The program under mocks, time", "program", "imports", "seconds", "<= 1.3"),
        ("The program under mocks, peak memory", "program", "imports", "memory", "<= 1.3"),
        ("tfeks validate", "validate", "imports", "seconds", "<= 0.25"),
        ("100 trials, render", "render100", "render10", "seconds", "<= 10"),
        ("100 trials, the program under mocks", "program100", "program10", "seconds", "<= 10"),
    ):
        report(title, got[ours][figure], got[baseline][figure], "s" if figure == "seconds" else "MB", target)
    report("Rendered size at 256 workers", [large], [small], "kB", "<= 1.01")
