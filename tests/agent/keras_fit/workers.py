"""Starts a script as the workers of `strategy: keras`, with the launcher's variables but without the launcher."""

import json
import math
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import REPOSITORY, RunDirectory, wait_for

SITE = REPOSITORY / "tfeks/agent/hooks"
SCRIPTS = Path(__file__).with_name("scripts")
QUIET = {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
BOTH = pytest.mark.parametrize("environment", ["default", "tensorflow-newest"])
SERVE = """
import sys, keras, tensorflow as tf
ones, served = tf.ones((1, 4)), tf.saved_model.load(sys.argv[1])
signature = served.signatures["serving_default"]
(output,) = signature(**dict.fromkeys(signature.structured_input_signature[1], ones)).values()
print(float(output[0, 0]), float(keras.saving.load_model(sys.argv[1] + "/model.keras")(ones)[0, 0]))
events = [e for f in tf.io.gfile.glob(sys.argv[2] + "/*") for e in tf.compat.v1.train.summary_iterator(f)]
print(*sorted({event.step for event in events for value in event.summary.value if value.tag == "loss"}))
"""


def close_to(figures):
    return pytest.approx(figures, rel=1e-3, abs=1e-4)


def error(result, plain):
    return math.dist(result["update"], plain["update"]) / math.hypot(*plain["update"])


def assert_as_one_process(result, plain, case):
    assert not isinstance(result, str), case
    assert error(result, plain) < 1e-4, case
    assert result["figures"] == pytest.approx(plain["figures"], rel=1e-4, abs=1e-5), case


def assert_same(result, expected, workers):
    """A checkpoint changes the order of metrics' sums, and one worker compiles for the shapes that it meets."""
    rounded = {"seen", "weights", "average"} if workers == 1 else {"seen"}
    assert result == expected | {name: pytest.approx(expected[name], rel=1e-5, abs=1e-6) for name in rounded}


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def variables(run_dir: Path, addresses: list[str], index: int) -> dict[str, str]:
    return {
        "TF_CONFIG": json.dumps({"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}),
        "TFEKS_KERAS": "1",
        "TFEKS_INDEX": str(index),
        "TFEKS_WORKERS": str(len(addresses)),
        "TFEKS_RUN_DIR": str(run_dir),
        "TFEKS_WORK_DIR": str(run_dir.with_name(f"work-{index}")),
        "PYTHONPATH": str(SITE),
    }


class Attempt:
    """Each worker gets a new, empty working folder, as a new pod does. With `workers=0`, plain Python runs it."""

    def __init__(self, root, python, *command, workers=2, run="run", exact=True, env=None):
        self.run = RunDirectory(root / run)
        self.run.path.mkdir(parents=True, exist_ok=True)
        self.folders = [Path(tempfile.mkdtemp(prefix=f"worker-{i}-", dir=root)) for i in range(workers or 1)]
        addresses, processes = free_addresses(workers), []
        try:
            for index, folder in enumerate(self.folders):
                own = variables(self.run.path, addresses, index) if workers else {}
                own |= ({} if exact else {"TFEKS_KERAS": "inexact"}) | (env or {})
                with (folder / "log").open("w") as log:
                    process = subprocess.Popen(
                        [python, *map(str, command)],
                        cwd=folder,
                        env=os.environ | QUIET | own | {"TFEKS_FATAL_FILE": str(folder / "fatal")},
                        stdout=log,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
                processes.append(process)

            def over():
                statuses = [process.poll() for process in processes]
                return any(statuses) or None not in statuses

            wait_for(over, "the workers to end")
        finally:
            for process in processes:
                process.kill()
            self.statuses = [process.wait() for process in processes]
            self.logs = [(folder / "log").read_text() for folder in self.folders]
            print(*(log[-5000:] for log in self.logs), sep="\n----\n")  # pytest shows this only for a test that failed

    @property
    def fatal(self):
        return next((path.read_text() for folder in self.folders for path in folder.glob("fatal")), "")

    @property
    def results(self):
        assert not any(self.statuses)
        return [json.loads((folder / "result.json").read_text()) for folder in self.folders]
