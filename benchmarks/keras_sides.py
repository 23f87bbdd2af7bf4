"""Sets of training processes that stay alive and take turns of one epoch, each process on a core of its own."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests import environments
from tests.agent.keras_fit.workers import QUIET, free_addresses, variables

from .measure import Figures, interleave

# A process says that it is ready before each epoch, so all the work between two epochs is counted. `PART` is 2 in a
# process that has half of every batch by itself.
_PRELUDE = """
import os, sys
INDEX, PART = int(os.environ["TFEKS_INDEX"]), int(os.environ["PART"])
os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[INDEX % len(os.sched_getaffinity(0))]])
counted = []
def take_turn(*_):
    print("ready", len(counted), flush=True)
    counted.clear()
    sys.stdin.readline()
def fit(model, *data, **options):
    import keras
    turns = keras.callbacks.LambdaCallback(on_epoch_begin=take_turn)
    model.fit(*data, epochs=10**6, verbose=0, callbacks=[turns], **options)
"""


class Side(NamedTuple):
    script: str
    processes: int = 1
    keras: str = ""  # TFEKS_KERAS, under tfeks
    part: int = 1
    environment: str = "default"
    hosts: Sequence[tuple[str, str]] = ()  # each one's network namespace and address


class _Running:
    def __init__(self, cleanup: ExitStack, side: Side) -> None:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder / "train.py").write_text(_PRELUDE + side.script)
        addresses = free_addresses(side.processes)
        for index, (_, host) in enumerate(side.hosts):
            addresses[index] = addresses[index].replace("127.0.0.1", host)
        self._processes = []
        for index in range(side.processes):
            own = variables(folder / "run", addresses, index) | {"TFEKS_KERAS": side.keras}
            own = own if side.keras else {name: own[name] for name in ("TF_CONFIG", "TFEKS_INDEX")}
            process = subprocess.Popen(
                [
                    *(("ip", "netns", "exec", side.hosts[index][0]) if side.hosts else ()),
                    environments.python(side.environment),
                    "train.py",
                ],
                cwd=folder,
                env=os.environ | QUIET | own | {"PART": str(side.part)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=cleanup.enter_context((folder / f"log-{index}").open("w")),
                bufsize=0,
                start_new_session=True,
            )
            self._processes.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        self._folder = folder
        self._await()
        for _ in range(2):  # tracing, compiling and tuning
            self.turn()

    def _await(self) -> int:
        total = 0
        for index, process in enumerate(self._processes):
            assert process.stdout
            line = next((each for each in process.stdout if each.startswith(b"ready ")), None)
            if line is None:
                raise SystemExit((self._folder / f"log-{index}").read_text())
            total += int(line.split()[1])
        return total

    def turn(self) -> Figures:
        began = time.perf_counter()
        for process in self._processes:
            assert process.stdin
            process.stdin.write(b"\n")
        calls = self._await()
        seconds = time.perf_counter() - began
        return {"calls": calls, "seconds": seconds, "rate": 1 / seconds}


def compare(turns: int, figure: str = "rate", sets: int = 2, **sides: Side) -> dict[str, list[float]]:
    """A process can be slower than its twin for all its life, so there are several `sets`."""
    found: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(sets):
        with ExitStack() as cleanup:
            running = {name: _Running(cleanup, side).turn for name, side in sides.items()}
            for name, samples in interleave(turns, **running).items():
                found[name] += samples[figure]
    return found


def around(script: str, environment: str = "default") -> dict[str, Side]:
    """Two workers, the limit of what they could do, and one plain process."""
    return {
        "ours": Side(script, 2, "1", environment=environment),
        "limit": Side(script, 2, part=2, environment=environment),
        "plain": Side(script, environment=environment),
    }


def print_speed_up(rates: dict[str, list[float]]) -> None:
    plain = statistics.median(rates["plain"])
    ratios = ", ".join(
        f"{name} {statistics.median(each) / plain:.2f}" for name, each in rates.items() if name != "plain"
    )
    print(f"  speed-up over one plain process: {ratios}", flush=True)
