"""Real TensorFlow in real pods, with and without faults."""

import re
import signal

import pytest

from tests.support import wait_for, write_paced_example
from tfeks.catalog.versions import TENSORFLOW_IMAGE as DEFAULT_IMAGE


@pytest.mark.parametrize(("strategy", "workers", "servers"), [("all-reduce", 2, 1), ("parameter-server", 3, 2)])
def test_up_trains_the_example_and_leaves_no_pod_running(deployment, strategy, workers, servers):
    deployment.configure(
        image=DEFAULT_IMAGE, strategy=strategy, worker={"replicas": workers}, parameterServer={"replicas": servers}
    )
    run = deployment.up()
    assert deployment.completes()
    assert (run.record["status"], run.record["attempts"]) == ("succeeded", 1)
    assert run.metrics[-1]["accuracy"] >= 0.96
    assert (run.path / "model/saved_model.pb").exists()
    assert all("trained 50 steps" in run.log(f"worker-{index}") for index in range(workers))
    assert deployment.project.outputs()["run_dir"] == f"/data/runs/{run.path.name}"


def worker_trains_again(run, task):
    """Whether the task has worked since its second start."""
    return any("trained 50 steps" in later for later in run.log(task).split("tfeks: attempt")[2:])


@pytest.mark.parametrize(
    ("strategy", "lead", "fault", "attempts"),
    [
        pytest.param("parameter-server", "chief-0", lambda d: d.evict(1), 1, id="worker evicted"),
        pytest.param("parameter-server", "chief-0", lambda d: d.evict(0), 2, id="pod 0 evicted"),
        pytest.param(
            "parameter-server", "chief-0", lambda d: d.signal(0, "parameter-server", signal.SIGKILL), 2, id="ps killed"
        ),
        pytest.param("all-reduce", "worker-0", lambda d: d.evict(1), 2, id="all-reduce peer evicted"),
    ],
)
def test_lost_peer_resumes_from_the_checkpoint_without_a_retry(deployment, strategy, lead, fault, attempts):
    write_paced_example(deployment.source)
    deployment.configure(image=DEFAULT_IMAGE, strategy=strategy, backoffLimit=0)
    run = deployment.apply()
    saved = wait_for(lambda: run.step >= 400 and run.step, "two checkpoints")
    fault(deployment)
    wait_for(lambda: worker_trains_again(run, "worker-1"), "worker 1 to rejoin")
    run.finish_soon()

    assert deployment.completes()
    assert (run.record["attempts"], run.record["failures"]) == (attempts, 0)
    resumed = [int(step) for step in re.findall(r"resumed from step (\d+)", run.log(lead))]
    assert len(resumed) == attempts - 1
    assert all(step >= saved for step in resumed)
    assert run.metrics[-1]["accuracy"] >= 0.96


def test_frozen_worker_is_noticed_as_a_stall_and_the_run_finishes(deployment):
    write_paced_example(deployment.source)
    deployment.configure(image=DEFAULT_IMAGE, backoffLimit=1, timeouts={"stall": "45s"})
    run = deployment.apply()
    wait_for(lambda: run.step >= 400, "two checkpoints")
    deployment.signal(1, "worker", signal.SIGSTOP)
    wait_for(lambda: worker_trains_again(run, "worker-1"), "the restart")
    run.finish_soon()

    assert deployment.completes()
    assert run.record["failures"] == 1
    assert "stalled" in run.record["history"][0]["event"]
    assert "resumed from step" in run.log("chief-0")


def test_unusable_gpu_fails_without_a_retry_or_any_training(deployment):
    deployment.configure(image=DEFAULT_IMAGE, worker={"gpus": 1})
    run = deployment.apply()
    assert deployment.outcome() == ("Failed", "PodFailurePolicy")
    assert (run.record["status"], run.record["attempts"]) == ("failed", 0)
    assert "asked for 1 GPU" in run.record["reason"]
    assert "tensorflow sees no GPU" in deployment.termination_messages()
    assert not run.metrics
