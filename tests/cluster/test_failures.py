"""Small scripts that fail in each way, on the real Job controller and kubelet."""

import os
import signal
from pathlib import Path

import pytest

from tests.agent.helpers import TENSORFLOW
from tests.cluster.harness.access import GPUS, TENSORFLOW_IMAGE
from tests.support import SCRIPTS, wait_for, write_paced_example

SMALL = {"requests": {"memory": "96Mi"}, "limits": {"memory": "96Mi"}}
FAULTS = {
    "fails": ('print("last words"); sys.exit(3)', "exited with status 3"),
    "runs out of memory": (
        'print("last words"); hoard = b"x" * 2**29 if ROLE == "chief" else time.sleep(999)',
        "OOMKilled",
    ),
    "hangs": ('print("last words"); time.sleep(999)', "stalled"),
    "has a crashing server": (
        'print("last words"); os.abort() if ROLE == "ps" else time.sleep(999)',
        "ps-0 was killed by SIGABRT",
    ),
}


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
@pytest.mark.parametrize("fault", FAULTS)
def test_script_that_always_fails_ends_the_job_after_its_retries(deployment, fault, policy):
    script, reason = FAULTS[fault]
    stall = "3s" if fault == "hangs" else "10m"
    deployment.configure(
        script, backoffLimit=2, restartPolicy=policy, timeouts={"stall": stall}, worker={"resources": SMALL}
    )
    # Under OnFailure the Job controller deletes the pods as it gives up, and a watch is what sees their messages.
    with deployment.watching_messages() as messages:
        run = deployment.apply()
        assert deployment.outcome()[0] == "Failed"
    assert any(reason in message and "last words" in message for message in messages)
    assert (run.record["status"], run.record["attempts"]) == ("failed", 3)
    assert run.log("chief-0").count("tfeks: attempt") == 3
    # By the scripts' own count. A peer's failure can end one before it has noted its start.
    assert 0 < max(len(run.starts(task)) for task in ("chief-0", "ps-0", "worker-0", "worker-1")) <= 3
    assert reason in run.record["reason"]
    assert "last words" in run.record["last_output"]
    assert not deployment.live_pods()


def test_exit_0_on_sigterm_during_an_eviction_is_no_success(deployment):
    script = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        (RUN / f"ready.{TASK}").touch()
        until("finish")
    """
    deployment.configure(script, backoffLimit=0)
    run = deployment.apply()
    wait_for((run.path / "ready.chief-0").exists, "the handler")
    deployment.evict(0)
    run.wait_for_start("chief-0", number=2)
    assert run.record["status"] == "running"
    assert not deployment.job()["status"].get("succeeded")
    (run.path / "finish").touch()
    assert deployment.completes()


def test_pod_that_cannot_be_scheduled_frees_the_others_gpus_and_is_named(deployment):
    # Stands in for a framework that sees a GPU: the node's GPUs are only a number.
    deployment.source.mkdir()
    (deployment.source / "tensorflow.py").write_text(TENSORFLOW.format([0]))
    deployment.configure(
        "until('never')",
        worker={"gpus": GPUS // 2 + 1},
        env={"PYTHONPATH": "."},
        timeouts={"start": "15s"},
    )
    run = deployment.apply()
    assert deployment.outcome() == ("Failed", "PodFailurePolicy")
    (scheduled,) = (pod for pod in deployment.pods() if pod["status"]["phase"] == "Failed")
    missing = f"pod {deployment.id}-{1 - int(scheduled['spec']['hostname'][-1])}"
    assert missing in run.record["reason"]
    assert "timeouts.start" in run.record["reason"]
    assert missing in deployment.termination_messages()
    assert not deployment.live_pods()


def test_kill_while_a_checkpoint_is_written_leaves_the_previous_one(deployment):
    write_paced_example(deployment.source)
    (deployment.source / "train.py").write_text((SCRIPTS / "killed_while_saving.py").read_text())
    deployment.configure(image=TENSORFLOW_IMAGE, strategy="all-reduce", worker={"replicas": 1}, backoffLimit=0)
    run = deployment.apply()
    assert deployment.completes()
    assert "resumed from step 200\n" in run.log("worker-0")
    assert run.metrics[-1]["accuracy"] >= 0.96


def test_kill_while_run_json_is_written_leaves_the_previous_one(deployment):
    deployment.configure("until('finish'); sys.exit(START == 1)", strategy="independent", worker={"replicas": 1})
    run = deployment.apply()
    run.wait_for_start("worker-0")
    before = run.record
    # The launcher's next write goes into this pipe, where it is stuck until it is killed.
    partial = run.path / ".run.json.partial"
    os.mkfifo(partial)
    partial.chmod(0o666)
    (launcher, _), *_ = deployment.processes(0, "worker")
    (run.path / "finish").touch()
    wait_for(lambda: any("partner" in path.read_text() for path in Path(f"/proc/{launcher}/task").glob("*/wchan")))
    os.kill(launcher, signal.SIGKILL)
    partial.unlink()
    partial.write_text('{"format": 1, "sta')
    partial.chmod(0o666)
    assert run.record == before
    assert deployment.completes()
    assert run.record["status"] == "succeeded"


def test_tiny_deadline_stops_the_job_and_keeps_its_checkpoint(deployment):
    script = """
        (RUN / "checkpoints").mkdir(exist_ok=True)
        (RUN / "checkpoints" / TASK).write_text("saved")
        until("never")
    """
    deployment.configure(script, timeouts={"total": "40s"})
    run = deployment.apply()
    assert deployment.outcome() == ("Failed", "DeadlineExceeded")
    assert not deployment.live_pods()
    assert run.text("checkpoints/chief-0") == "saved"
    assert run.record["status"] == "failed"
