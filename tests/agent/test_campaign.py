"""Random kills, freezes and evictions at any moment of a run. CAMPAIGN_RUNS=200 runs the long campaign."""

import os
import random
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import RunDirectory, contents

pytestmark = pytest.mark.slow
STEPS, SIZE, SECRET = 12, 100_000, "QQ-campaign\n'secret'"
SCRIPT = f"""
    import fcntl
    held = (RUN / f"lock.{{TASK}}").open("w")
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        (RUN / "duplicate").touch()
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # what could pass for a success
    if ROLE == "ps" or (ROLE == "worker" and "chief" in os.environ.get("TF_CONFIG", "")):
        signal.pause()
    def save(name, content):
        Path("partial").write_text(content)
        os.replace("partial", name)
    Path(TASK + "-shards").mkdir(exist_ok=True)
    checkpoint = Path(TASK + ".ckpt")
    for step in range(len(checkpoint.read_text()) // {SIZE} if checkpoint.exists() else 0, {STEPS}):
        print(step, repr(os.environ["TOKEN"]))
        with open("rows", "a") as file:
            file.write(f"{{TASK}} {{step}}\\n")
        time.sleep(0.08)
        save(f"{{TASK}}-shards/{{step}}", str(step) * {SIZE})
        save(checkpoint, "x" * {SIZE} * (step + 1))
        with (RUN / f"saved.{{TASK}}").open("a") as file:
            file.write(f"{{step}}\\n")
"""


def strike(local, chance):
    victims = sorted(local.processes(TOKEN=SECRET), key=lambda process: process.pid)
    if victims:
        victim, fault = chance.choice(victims), chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
        with suppress(psutil.NoSuchProcess):
            # Only a launcher is evicted. A script that exits 0 at a stray SIGTERM has said that it is done.
            victim.send_signal(
                fault if fault != signal.SIGTERM or "TFEKS_ROLE" not in victim.environ() else signal.SIGKILL
            )
            if fault == signal.SIGSTOP:
                time.sleep(chance.uniform(0.1, 1))
                victim.resume()


@pytest.mark.parametrize("seed", range(int(os.environ.get("CAMPAIGN_RUNS", 9))))
def test_run_ends_truthfully_and_loses_no_file_whatever_strikes_it(local, seed):
    chance, strategy = random.Random(seed), ("parameter-server", "all-reduce", "independent")[seed % 3]
    policy = {"successPolicy": chance.choice([None, "Lead", "AllWorkers"])} if strategy == "all-reduce" else {}
    local.configure(SCRIPT, strategy=strategy, secretEnv={"TOKEN": SECRET}, **policy)
    process = local.start(capture=True)
    while not local.processes(TOKEN=SECRET) and process.poll() is None:
        time.sleep(0.02)
    for _ in range(chance.randint(1, 4)):
        time.sleep(chance.uniform(0, 1))
        strike(local, chance)
    output, run = process.communicate()[0], local.run_directory()

    assert (process.returncode, run.record["status"]) == (0, "succeeded"), output
    for task in ["chief-0"] if strategy == "parameter-server" else ["worker-0", "worker-1"]:
        excused = policy == {"successPolicy": "Lead"} and any(task in warning for warning in run.record["warnings"])
        outputs = run.path / "outputs" / task.replace("chief-0", "").replace("worker-0", "")
        done = len(RunDirectory(outputs).text(f"{task}.ckpt")) / SIZE
        assert done == STEPS or (excused and task != "worker-0" and done == int(done)), output
        # No step was saved twice, so no checkpoint was lost; no file is torn; and no task has another's rows.
        saved, shards = run.text(f"saved.{task}").split(), contents(outputs / f"{task}-shards")
        assert len(saved) == len(set(saved)), output
        assert shards == {str(step): str(step) * SIZE for step in range(max(len(shards), int(done)))}, output
        rows = set(RunDirectory(outputs).text("rows").splitlines())
        assert rows == {f"{task} {step}" for step in range(max(len(rows), int(done)))}, output
    assert not list(run.path.glob("outputs/**/train.py"))
    assert not (run.path / "duplicate").exists(), output
    files = [path.read_text(errors="replace") for path in local.data.rglob("*") if path.is_file()]
    assert not [text for text in (output, *files) if "QQ-" in text or "Traceback" in text]
