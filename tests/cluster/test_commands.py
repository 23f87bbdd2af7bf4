"""`status`, `logs`, `wait`, `upload`, `fetch`, `diff`, `ls` and `rm` against a real cluster."""

import os
import time

import pytest

from tests.cluster.commands import SMALL, await_no_transfer_pod, runs, started, submit, tfeks
from tests.cluster.harness import access
from tests.support import wait_for
from tfeks.manifests import transfer
from tfeks.manifests.common import COMPONENT_LABEL, RUN_LABEL

GATED = """
print("before the gate")
until("gate")
(RUN / "metrics.jsonl").write_text('{"step": 3, "loss": 0.25}')
print("after the gate")
"""


def await_causes(deployment, *causes):
    wait_for(lambda: {each["cause"] for run in runs(deployment) for each in run["waiting"]} == set(causes), causes)


def test_a_run_is_followed_from_before_its_start_and_read_after_its_job_has_gone(deployment):
    (run,) = submit(deployment, GATED, nodeSelector={deployment.namespace: "yes"})
    await_causes(deployment, "no-node")
    assert "did not end" in tfeks(deployment, "wait", "--timeout", "1s", status=1).stderr
    with started(deployment, "logs", "-f") as logs:
        assert "is waiting: no node" in logs.stderr.readline()
        access.kubectl("label", "node", access.NODE, f"{deployment.namespace}=yes")
        assert "before the gate\n" in logs.stdout
        assert runs(deployment)[0]["state"] == "running"
        (deployment.volume / "runs" / run / "gate").touch()
        assert (logs.stdout.read(), logs.wait()) == ("after the gate\n", 0)
    assert tfeks(deployment, "wait").stdout == f"{run} succeeded.\n"

    deployment.kubectl("delete", "job", run, "--cascade=foreground")
    deployment.source.rename(deployment.project.directory / "moved")
    (shown,) = runs(deployment, run[:-4])
    assert (shown["state"], shown["deployed"], shown["metrics"]["loss"]) == ("succeeded", False, 0.25)
    assert tfeks(deployment, "logs").stdout.endswith("before the gate\nafter the gate\n")
    assert tfeks(deployment, "wait").stdout == f"{run} succeeded.\n"
    tfeks(deployment, "fetch", "--only", "logs", "--output", "out")
    assert os.listdir(deployment.project.directory / "out" / run) == ["logs"]
    assert "no runs/" in tfeks(deployment, "fetch", "--only", "model", status=1).stderr
    assert "worker-0" in tfeks(deployment, "logs", "--task", "ps-0", status=2).stderr
    for command in ("status", "logs", "wait", "fetch"):
        assert tfeks(deployment, command, "absent", status=2).stderr.startswith("error: there is no run absent.")
    await_no_transfer_pod(deployment)


def test_a_failed_run_fails_wait_with_its_last_words(deployment):
    (run,) = submit(deployment, "raise ValueError('[red]bad shape')", backoffLimit=0)
    said = tfeks(deployment, "wait", status=1).stdout
    assert said.startswith(f"{run} failed: ")
    assert "ValueError: [red]bad shape" in said


def test_a_crash_in_another_worker_is_told_and_the_run_is_compared_listed_and_removed(deployment):
    script = "print('one\\ntwo')\nif INDEX: raise KeyError('no label')\nuntil('never')"
    workers = {"replicas": 2, "resources": SMALL}
    (run,) = submit(deployment, script, strategy="all-reduce", worker=workers, backoffLimit=0)
    said = tfeks(deployment, "logs", "-f")
    assert "no label" in said.stderr
    assert "no label" not in said.stdout
    log = (deployment.volume / "runs" / run / "logs/worker-1.log").read_text()
    assert tfeks(deployment, "logs", "-t", "worker-1", "--tail", "2").stdout.splitlines() == log.splitlines()[-2:]
    assert "source.tar.gz" in tfeks(deployment, "ls", f"runs/{run}").stdout

    (live,) = submit(deployment, GATED)
    wait_for((deployment.volume / "runs" / live / "source.tar.gz").exists)
    assert '+print("before the gate")' in tfeks(deployment, "diff", run, live).stdout
    assert "queued or running" in tfeks(deployment, "rm", live, "--yes", status=1).stderr
    assert tfeks(deployment, "rm", run[:-2], "--yes").stdout == f"Deleted {run}.\n"
    assert os.listdir(deployment.volume / "runs") == [live]
    assert not (deployment.volume / ".tfeks" / run).exists()


def test_a_run_killed_for_memory_says_so(deployment):
    submit(deployment, "held = b'x' * 2**30", backoffLimit=0)
    assert "memory" in tfeks(deployment, "wait", status=1).stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"image": "tfeks.test/absent:1"}, "image"), ({"sections": {"storage": {"storageClass": "absent"}}}, "volume")],
)
def test_status_explains_what_also_keeps_its_own_pod_from_starting(deployment, settings, cause):
    submit(deployment, GATED, **settings)
    await_causes(deployment, cause)
    assert "metrics and earlier runs are missing" in tfeks(deployment, "status").stderr
    await_no_transfer_pod(deployment)


def test_status_names_a_full_namespace_quota(deployment):
    submit(deployment, enabled=False)
    deployment.kubectl("create", "quota", "none", "--hard=pods=0")
    deployment.kubectl("wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0")
    submit(deployment, GATED, enabled=True)
    await_causes(deployment, "namespace-quota")


def test_a_trial_without_a_free_gpu_is_queued_and_shows_its_values(deployment):
    # The first trial keeps the GPUs without asking for a device, as its pod waits for a Secret.
    worker = {"replicas": 1, "gpus": access.GPUS, "resources": SMALL}
    submit(deployment, GATED, worker=worker, sweep={"rate": [1, 2]}, secretEnv={"TOKEN": "never delivered"})
    await_causes(deployment, "container", "queued")
    assert sorted(run["trial"]["rate"] for run in runs(deployment)) == [1, 2]
    deployment.kubectl("delete", "jobs", "--selector", RUN_LABEL, "--cascade=foreground")


def test_uploads_land_where_asked_on_a_read_write_once_claim(deployment):
    submit(deployment, enabled=False, sections={"storage": {"accessMode": "ReadWriteOnce"}})
    content = os.urandom(5 * 2**20)
    (deployment.project.directory / "set").mkdir()
    (deployment.project.directory / "set/rows.bin").write_bytes(content)
    for arguments, printed, stored in (
        (["set"], "/data/set", "set/rows.bin"),
        (["set", "/data/sets/v2"], "/data/sets/v2", "sets/v2/rows.bin"),
        (["set/rows.bin", "sets"], "/data/sets/rows.bin", "sets/rows.bin"),
    ):
        assert tfeks(deployment, "upload", *arguments).stdout == printed + "\n"
        assert (deployment.volume / stored).read_bytes() == content
    assert "it is a file" in tfeks(deployment, "upload", "set", "sets/rows.bin/below", status=1).stderr
    assert "there is no run yet" in tfeks(deployment, "fetch", status=1).stderr


def test_an_upload_that_is_cut_short_leaves_no_file_and_no_pod(deployment):
    submit(deployment, enabled=False)
    with (deployment.project.directory / "huge").open("wb") as file:
        file.truncate(8 * 2**30)
    with started(deployment, "upload", "huge") as upload:
        wait_for(lambda: any(path.stat().st_size for path in deployment.volume.glob("**/.tfeks-partial-*")))
        upload.terminate()
        assert "Traceback" not in upload.communicate()[1]
    await_no_transfer_pod(deployment)
    assert [path.name for path in deployment.volume.rglob("*")] == [".tfeks", "uploads", "lock"]


def test_the_transfer_pod_stays_as_long_as_its_command_and_no_longer(deployment):
    submit(deployment, GATED)
    selector = f"--selector={COMPONENT_LABEL}=transfer"
    with started(deployment, "logs", "-f") as logs:
        assert "before the gate\n" in logs.stdout
        (before,) = deployment.get("pods", selector)["items"]
        time.sleep(transfer.CONNECT_SECONDS + 5)
        job, pod = deployment.get("jobs,pods", selector)["items"]
        assert (pod["metadata"]["uid"], pod["status"]["phase"]) == (before["metadata"]["uid"], "Running")
        assert "activeDeadlineSeconds" not in job["spec"]
        logs.kill()
    await_no_transfer_pod(deployment)
