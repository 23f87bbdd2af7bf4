"""The launchers' resident memory, idle and while the chief prints 1 GB."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .launchers import LocalRun

TARGET_MB = 30
SCRIPT = """
import os, sys, time
if os.environ["TFEKS_ROLE"] == "chief":
    for _ in range(1000):
        sys.stdout.buffer.write((b"x" * 99 + b"\\n") * 10_000)
    open(os.environ["TFEKS_RUN_DIR"] + "/printed", "w").close()
time.sleep(999)
"""


def main() -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder / "src").mkdir()
        (folder / "src/train.py").write_text(SCRIPT)
        run = LocalRun(folder, Path(sys.executable), cleanup)
        launchers = cleanup.enter_context(run.launched())
        peaks = [0.0] * len(launchers)
        while not (run.run_dir / "printed").exists():
            peaks = [max(peak, each.memory_info().rss / 1e6) for peak, each in zip(peaks, launchers, strict=True)]
            time.sleep(0.02)
    by_container = {(each.pod, each.sidecar): peak for each, peak in zip(run.containers, peaks, strict=True)}
    for title, key in (("Idle sidecar", (1, True)), ("The lead's launcher, while 1 GB is printed", (0, False))):
        verdict = "met" if by_container[key] < TARGET_MB else "MISSED"
        print(f"{title}: {by_container[key]:.1f} MB, target under {TARGET_MB}, {verdict}", flush=True)
