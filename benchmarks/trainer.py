"""The bundled example with a stopwatch, under the launcher or started by hand."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests import environments
from tfeks.config.source import example
from tfeks.strategies.base import index, role

from .launchers import LocalRun
from .measure import Figures

# The example, with its first round cut to one step. After each round it answers on a pipe, and waits for its turn.
TIMED = """
import time, example
example.HP.update(checkpoint_every=1, steps=10**9)
began = time.time()
def report(*arguments, original=example.report):
    global began
    original(*arguments)
    (example.RUN_DIR / "answer").write_text(f"{time.time()} {example.HP['checkpoint_every'] / (time.time() - began)}")
    (example.RUN_DIR / "turn").read_text()
    example.HP["checkpoint_every"], began = 400, time.time()
example.report = report
example.main()
"""
# With no GPU at hand, this lets the real check find a driver, do its import, and pass whatever it saw.
PRETEND_GPU = """
import sys
if sys.orig_argv[1:] and sys.orig_argv[1].endswith("probe.py"):
    import ctypes, os
    load, leave = ctypes.CDLL.__init__, os._exit
    ctypes.CDLL.__init__ = lambda self, name, *a, **k: load(self, None if name == "libcuda.so.1" else name, *a, **k)
    os._exit = lambda status: leave(0)
"""


class Trainer:
    """A started example that has done its first step."""

    def __init__(self, cleanup: ExitStack, *, by_hand: bool = False, **options: Any) -> None:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        source = shutil.copytree(example("digits"), folder / "src")
        (source / "train.py").rename(source / "example.py")
        (source / "train.py").write_text(TIMED)
        (folder / "sitecustomize.py").write_text(PRETEND_GPU)
        python = environments.python("default")
        self._run = run = LocalRun(folder, python, cleanup, env={"PYTHONPATH": str(folder)}, **options)
        run.run_dir.mkdir(parents=True)
        for name in ("answer", "turn"):
            os.mkfifo(run.run_dir / name)
        began = time.time()
        if by_hand:
            self._start_by_hand(source, cleanup)
        else:
            self._launchers = cleanup.enter_context(run.launched())
        self.first_step = self._answer()[0] - began

    def _start_by_hand(self, source: Path, cleanup: ExitStack) -> None:
        run, container = self._run, self._run.containers[0]
        cluster: dict[str, list[str]] = {}
        for task in run.tasks:
            cluster.setdefault(role(task), []).append(f"127.0.0.1:{run.ports[task]}")
        for task in run.tasks:
            config = {"cluster": cluster, "task": {"type": role(task), "index": index(task)}}
            own = {"TF_CONFIG": json.dumps(config), "TFEKS_ROLE": role(task), "TFEKS_INDEX": str(index(task))}
            process = subprocess.Popen(
                [container.command[0], "train.py"],
                cwd=source,
                env=container.environment | own,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # as from a terminal each; Linux shares out the cores by session
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)

    def _answer(self) -> list[float]:
        """The time at which a round ended, and its steps a second."""
        return [float(word) for word in (self._run.run_dir / "answer").read_text().split()]

    def turn(self) -> Figures:
        (self._run.run_dir / "turn").write_text("")
        return {"rate": self._answer()[1]}

    def recover(self) -> float:
        killed = time.time()
        self._launchers[0].children()[0].send_signal(signal.SIGKILL)  # pod 0's sidecar comes first
        return self._answer()[0] - killed


def start(*, recover: bool = False, **options: Any) -> Figures:
    with ExitStack() as cleanup:
        trainer = Trainer(cleanup, **options)
        return {"first": trainer.first_step, **({"recovery": trainer.recover()} if recover else {})}
