"""The bundled example under the launcher, against the same script started by hand."""

import json
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from infra.config.source import example
from infra.pod import spec
from tests import environments

from .launchers import Rehearsal
from .measure import Figures, interleave, report

ROUNDS = 7
STEADY_SECONDS = 10
# The example, with its first round cut to one step, noting the time of each report.
TIMED = """
import time, example
every, example.HP["checkpoint_every"], example.HP["steps"] = 1000, 1, 10**9
def report(model, step, *rest, original=example.report):
    with (example.RUN_DIR / "times").open("a") as file:
        file.write(f"{time.time()} {step} {example.os.getpid()}\\n")
    example.HP["checkpoint_every"] = every
    original(model, step, *rest)
example.report = report
example.main()
"""
# With no GPU at hand, this makes the check find a driver, pay for the real import, and then pass.
PRETEND_GPU = """
import sys
if sys.orig_argv[1:] and sys.orig_argv[1].endswith("probe.py"):
    print("found the CUDA driver", flush=True)
    import os, tensorflow
    tensorflow.config.list_physical_devices("GPU")
    os._exit(0)
"""


def prepare(cleanup: ExitStack, gpus: int = 0, **training: Any) -> Rehearsal:
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    source = shutil.copytree(example("digits"), folder / "src")
    (source / "train.py").rename(source / "example.py")
    (source / "train.py").write_text(TIMED)
    (folder / "sitecustomize.py").write_text(PRETEND_GPU)
    python = environments.python("tensorflow-2.17")
    return Rehearsal(folder, python, cleanup, gpus, env={"PYTHONPATH": str(folder)}, **training)


def reports(run: Rehearsal) -> list[list[float]]:
    """Time, step and process id of each."""
    path = run.run_dir / "times"
    return [list(map(float, line.split())) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def observe(run: Rehearsal, began: float, steady: bool) -> Figures:
    while not (seen := reports(run)) or (steady and (len(seen) < 3 or seen[-1][0] - seen[1][0] < STEADY_SECONDS)):
        time.sleep(0.1)
    rate = {"rate": (seen[-1][1] - seen[1][1]) / (seen[-1][0] - seen[1][0])} if steady else {}
    return {"first": seen[0][0] - began, **rate}


def by_hand(steady: bool = True, **training: Any) -> Figures:
    with ExitStack() as cleanup:
        run = prepare(cleanup, **training)
        run.run_dir.mkdir(parents=True)
        cluster: dict[str, list[str]] = {}
        for task in run.tasks:
            cluster.setdefault(spec.role(task), []).append(f"127.0.0.1:{run.ports[task]}")
        container, began = run.containers[0], time.time()
        for task in run.tasks:
            config = {"cluster": cluster, "task": {"type": spec.role(task), "index": spec.index(task)}}
            own = {"TF_CONFIG": json.dumps(config), "TFEKS_ROLE": spec.role(task), "TFEKS_INDEX": str(spec.index(task))}
            process = subprocess.Popen(
                [container.command[0], "train.py"],
                cwd=container.workdir / "src",
                env=container.environment | own,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
        return observe(run, began, steady)


def launched(steady: bool = True, **training: Any) -> Figures:
    with ExitStack() as cleanup:
        run, began = prepare(cleanup, **training), time.time()
        launchers = cleanup.enter_context(run.launched())
        figures = observe(run, began, steady)
        if steady:
            chief, killed = reports(run)[-1][2], time.time()
            launchers[0].children()[0].send_signal(signal.SIGKILL)  # pod 0's sidecar comes first
            while not (resumed := [seen for seen in reports(run) if seen[2] != chief]):
                time.sleep(0.1)
            figures["recovery"] = resumed[0][0] - killed
        return figures


def main() -> None:
    alone: dict[str, Any] = {"steady": False, "strategy": "all-reduce", "worker": {"replicas": 1}}
    by_hand(steady=False)  # warms the file cache, and compiles TensorFlow's bytecode
    got = interleave(
        ROUNDS,
        hand=by_hand,
        launcher=launched,
        unbatched=partial(by_hand, hyperparameters={"steps_per_call": 1}),
        checked=partial(launched, steady=False, gpus=2),
        alone_by_hand=partial(by_hand, **alone),
        alone_checked=partial(launched, gpus=1, **alone),
    )
    hand, launcher = got["hand"], got["launcher"]
    report("Steady throughput", launcher["rate"], hand["rate"], "steps/s", ">= 0.98")
    report("Time to first step, no GPU check", launcher["first"], hand["first"], "s", "<= 1.10")
    report(
        "... with the check, one worker", got["alone_checked"]["first"], got["alone_by_hand"]["first"], "s", "<= 1.10"
    )
    report("... with the check, four tasks", got["checked"]["first"], hand["first"], "s", "<= 1.10")
    report("The example's throughput", hand["rate"], got["unbatched"]["rate"], "steps/s", ">= 1.8")
    report("Server killed, until the next step", launcher["recovery"], hand["first"], "s", "<= 1.2")
