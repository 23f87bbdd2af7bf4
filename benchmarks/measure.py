"""Ratios of medians, with the two sides taking turns."""

import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

TFEKS = [sys.executable, "-m", "tfeks.cli"]
Figures = dict[str, float]
Samples = dict[str, dict[str, list[float]]]  # by side, then by figure


def interleave(rounds: int, **sides: Callable[[], Figures]) -> Samples:
    """The variable SAMPLES overrides `rounds`."""
    samples: Samples = {name: defaultdict(list) for name in sides}
    for number in range(int(os.environ.get("SAMPLES") or rounds)):
        for name in sorted(sides, reverse=bool(number % 2)):  # neither side always follows the other
            for figure, value in sides[name]().items():
                samples[name][figure].append(value)
    return samples


def report(title: str, ours: list[float], baseline: list[float], unit: str, target: str) -> None:
    """`target` is such as "<= 1.2"."""
    ratio = statistics.median(ours) / statistics.median(baseline)
    sign, bound = target.split()
    met = ratio <= float(bound) if sign == "<=" else ratio >= float(bound)
    sides = " / ".join(f"{statistics.median(s):.4g} ({min(s):.4g}-{max(s):.4g})" for s in (ours, baseline))
    print(f"{title}: {ratio:.3f}, target {target}, {'met' if met else 'MISSED'}; {sides} {unit}", flush=True)


def command(arguments: Sequence[str | Path]) -> Callable[[], Figures]:
    """A side that runs a command, and gives its seconds and its peak memory in MB."""

    def run() -> Figures:
        began = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {arguments}")
        unit = 1 if sys.platform == "darwin" else 1024
        return {"seconds": time.perf_counter() - began, "memory": usage.ru_maxrss * unit / 1e6}

    return run
