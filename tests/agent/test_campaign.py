"""Random kills, freezes and evictions at any moment of a run. CAMPAIGN_RUNS=200 runs the long campaign."""

import os
import random
import signal
import time
from contextlib import suppress

import psutil
import pytest

pytestmark = pytest.mark.slow
STEPS, SECRET = 12, "QQ-campaign\n'secret'"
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
    checkpoint = RUN / "checkpoints" / TASK
    checkpoint.parent.mkdir(exist_ok=True)
    for step in range(int(checkpoint.read_text()) if checkpoint.exists() else 0, {STEPS}):
        print(step, repr(os.environ["TOKEN"]))
        time.sleep(0.08)
        checkpoint.with_suffix(".partial").write_text(str(step + 1))
        checkpoint.with_suffix(".partial").replace(checkpoint)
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
def test_run_ends_truthfully_whatever_strikes_it(local, seed):
    chance, strategy = random.Random(seed), ("parameter-server", "all-reduce", "independent")[seed % 3]
    policy = {"successPolicy": chance.choice(["Lead", "AllWorkers"])} if strategy == "all-reduce" else {}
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
        assert run.text(f"checkpoints/{task}") == str(STEPS) or (excused and task != "worker-0"), output
    assert not (run.path / "duplicate").exists(), output
    files = [path.read_text(errors="replace") for path in local.data.rglob("*") if path.is_file()]
    assert not [text for text in (output, *files) if "QQ-" in text or "Traceback" in text]
