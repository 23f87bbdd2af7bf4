"""A team's runs in real Kueue: their order, `stop`, `retry` and `shell`, and what Pulumi makes of them."""

import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.cluster.harness import access, extensions
from tests.cluster.members import Member
from tests.support import TFEKS, wait_for, write_files, write_script, write_wheel
from tests.tools import ToolError, call

SCRIPT = """
    def save(*_):
        (RUN / "checkpoint").write_text("saved")
        sys.exit(0)
    signal.signal(signal.SIGTERM, save if INDEX == 0 else signal.SIG_DFL)
    print("resumed" if (RUN / "checkpoint").exists() else "fresh", len(os.environ["TOKEN"]))
    if INDEX == 0:
        with open(Path(os.environ["TFEKS_DATA_DIR"], "order"), "a") as file:
            file.write(os.environ["TFEKS_RUN_ID"][:-9] + " ")
        (RUN / "ready").touch()
    until("finish")
"""
# Two pods with a GPU each. The test node's GPUs are only a number, so the quota is on their CPU.
TRAINING = {
    "strategy": "all-reduce",
    "secretEnv": {"TOKEN": "hunter2"},
    "worker": {"resources": {"requests": {"cpu": 1, "memory": "100Mi"}}},
}
SECTIONS = {"queue": {"enabled": True, "quota": {"cpu": 3}}}


@pytest.fixture
def team(deployment):
    extensions.start_kueue()
    members = [Member(deployment, name) for name in ("ada", "bob")]
    deployment.configure(SCRIPT, SECTIONS | {"cluster": {"members": [each.name for each in members]}}, **TRAINING)
    return members


def started(run):
    wait_for((run.path / "ready").exists, f"{run.path.name} to start")
    (run.path / "ready").unlink()
    return run


def finish(run):
    (run.path / "finish").touch()


def test_runs_of_two_members_take_turns_and_pulumi_leaves_them_alone(deployment, team):
    (ada, bob), project, over = team, deployment.project, Event()

    def most_runs_with_pods():
        most = 0
        while not over.wait(1):
            pods = deployment.get("pods", "--selector=tfeks.io/run")["items"]
            # A pod that is being stopped has already given up its place.
            live = [
                pod
                for pod in pods
                if pod["status"]["phase"] == "Running" and not pod["metadata"].get("deletionTimestamp")
            ]
            most = max(most, len({pod["metadata"]["labels"]["tfeks.io/run"] for pod in live}))
        return most

    declared = started(deployment.up())
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(most_runs_with_pods)
        try:
            a, b, c, d = (member.submit(name) for member, name in zip((ada, bob, ada, bob), "abcd", strict=True))
            high = bob.submit("high", "priority=high")
            assert "is already queued" in ada.tfeks("submit", "--set=name=a").stderr
            shown = {run["id"][:-9]: run for run in json.loads(ada.tfeks("status", "--json").stdout)["runs"]}
            assert [shown[name]["queue_position"] for name in ("digits", "high", *"abcd")] == [None, 1, 2, 3, 4, 5]
            assert (shown["a"]["owner"], shown["b"]["owner"]) == (ada.name, bob.name)
            assert len(deployment.get("pods", "--selector=tfeks.io/run")["items"]) == 2
            assert project.changes() == []
            # A refresh marks a Job that has not ended as unready, which is an update with no difference.
            steps = [step for step in project.preview("--refresh")["steps"] if step["op"] not in ("same", "refresh")]
            assert [(step["op"], step.get("detailedDiff")) for step in steps] in ([], [("update", {})])

            assert "was stopped" in ada.tfeks("stop", "c-").stdout  # before it has had a pod
            finish(declared)
            finish(started(high))
            started(a)
            script = 'echo "$TFEKS_INDEX $PWD"; cat; exit 3'
            entered = bob.tfeks("shell", "a-", "-t", "worker-1", "--", "sh", "-c", script, stdin="typed", status=3)
            assert entered.stdout == f"1 /data/.tfeks/{a.path.name}/work/worker-1/home/code\ntyped"
            assert f"{bob.name} ran `tfeks stop`" in bob.tfeks("stop", "a-").stdout
            assert (a.text("checkpoint"), a.record["reason"]) == ("saved", f"{bob.name} ran `tfeks stop`")

            write_script(deployment.source, "sys.exit('edited since')")
            deployment.kubectl("delete", "job", a.path.name, "--cascade=foreground")  # as an hour after its end
            for run in (a, c):
                assert ada.tfeks("retry", run.path.name).stdout.strip() == run.path.name
            for run in (b, d, a, c):
                finish(started(run))
            ada.tfeks("wait")
        finally:
            over.set()
    assert watching.result() == 1
    assert (deployment.volume / "order").read_text().split() == ["digits", "high", "a", "b", "d", "a", "c"]
    assert [line for line in a.log("worker-0").splitlines() if " 7" in line] == ["fresh 7", "resumed 7"]

    write_script(deployment.source, SCRIPT)
    deployment.kubectl("delete", "job", b.path.name, "--cascade=foreground")
    assert not deployment.get("configmaps,services,networkpolicies", f"--selector=tfeks.io/run={b.path.name}")["items"]
    assert "has succeeded" in ada.tfeks("submit", "--set=name=b").stderr
    assert b.path.name not in deployment.kubectl("get", "jobs")
    bob.tfeks("fetch", "b-")
    bob.tfeks("retry", "b-", "--from-scratch")
    started(b)
    assert (b.record["attempts"], len(list(b.path.glob("earlier/*/run.json")))) == (1, 1)

    ada.submit("queued")
    # Pulumi must not take over, or trip over, a run that someone has submitted.
    deployment.configure(name="queued")
    assert "has been submitted" in project.up().stdout
    deployment.configure(sections={"storage": {"size": "200Gi"}})
    project.destroy()
    assert not deployment.get("jobs,pods,workloads")["items"]
    assert b.record["interrupted"]


OWN_SCRIPT = """\
import argparse, pathlib
import house_tools
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
pathlib.Path("model.txt").write_text(f"{house_tools.VERSION} {parser.parse_args().lr}")
"""


def test_member_needs_only_a_kubeconfig_and_cannot_change_the_platform(deployment, team, tmp_path):
    ada = team[0]
    deployment.configure(enabled=False)
    deployment.project.up()
    alone = tmp_path / "alone"
    wheel = write_wheel(alone / "wheels", "house_tools", "1.2")
    write_files(alone, {"train.py": OWN_SCRIPT, "requirements.txt": f"--no-index\n./wheels/{wheel.name}\n"})
    call("git", "-C", alone, "init")
    done = ada.tfeks("submit", "-f", "--", "python", "train.py", "--lr", "1.0", cwd=alone)
    assert "Inferred: name alone; strategy independent, 1 worker, no GPU; python:3.12; packages from" in done.stderr
    ada.tfeks("fetch", cwd=alone)
    assert [path.read_text() for path in alone.glob("results/alone-*/outputs/model.txt")] == ["1.2 1.0"]
    assert ada.tfeks("shell", "--", "ls", cwd=alone).stdout == "runs\n"
    assert "deployed stack's secrets" in ada.tfeks("submit", "--set=secretEnv.OTHER=", status=2).stderr
    assert "queue.quota.cpu allows 3" in ada.tfeks("submit", "--set=worker.replicas=4", status=2).stderr

    for attempt in (
        "delete configmap tfeks-platform",
        "delete configmap tfeks-runs",
        "label configmap tfeks-platform a=b",
        "delete pvc training-data",
        "delete networkpolicy default-deny",
        "delete localqueue tfeks",
        f"label clusterqueue tfeks-{deployment.namespace} a=b",
        f"label namespace {deployment.namespace} a=b",
        "label rolebinding tfeks-members a=b",
        "get secret training-secrets",
        "create service loadbalancer open --tcp=80",
    ):
        with pytest.raises(ToolError, match="orbidden"):
            access.kubectl(f"--kubeconfig={ada.kubeconfig}", *attempt.split())


INTERRUPTED = """
import os, sys
from tfeks.backends.kubernetes import submitting, unqueued
from tfeks.cli.main import main
unqueued.DRAFT_SECONDS, create = 3, submitting._create_owned
def interrupted(*arguments):
    create(*arguments)
    os.kill(os.getpid(), {number})
submitting._create_owned, sys.argv[1:] = interrupted, ["submit"]
main()
"""


def test_interrupted_submit_leaves_nothing(deployment):
    deployment.configure("pass", enabled=False)
    deployment.project.up()
    where = {"cwd": deployment.project.directory, "env": deployment.project.env}
    for number in (signal.SIGINT, signal.SIGKILL):
        assert subprocess.run([TFEKS[0], "-c", INTERRUPTED.format(number=int(number))], **where).returncode
        wait_for(lambda: not deployment.get("jobs,configmaps,pods", "--selector=tfeks.io/run")["items"])
    assert not (deployment.volume / "runs").exists()
    assert deployment.tfeks("submit", "--follow").returncode == 0


def test_pulumis_run_is_stopped_and_retried_and_a_requeue_spends_no_time(deployment, team):
    ada = team[0]
    run = started(deployment.up())
    ada.tfeks("stop", "digits")
    ada.tfeks("retry", "digits")
    started(run)
    (workload,) = (each["metadata"]["name"] for each in deployment.get("workloads")["items"])
    deployment.kubectl("patch", "workload", workload, "--type=merge", '--patch={"spec": {"active": false}}')
    wait_for(lambda: run.record["interrupted"] and not deployment.live_pods())
    used = run.record["used_seconds"]
    assert "taken out of the queue" in ada.tfeks("wait", status=1).stdout
    time.sleep(15)  # longer than a pod takes to start
    admitted = time.monotonic()
    deployment.kubectl("patch", "workload", workload, "--type=merge", '--patch={"spec": {"active": true}}')
    started(run)
    record = run.record
    assert 0 < used <= record["used_seconds"] <= used + time.monotonic() - admitted
    assert record["used_seconds"] < record["seconds"]
    finish(run)
    assert deployment.completes()
    assert deployment.project.changes() == []


def test_a_queue_named_default_takes_no_helper_and_a_silent_kueue_is_explained(deployment, team):
    run = started(deployment.up())
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue"}
    named = {"name": "default", "namespace": deployment.namespace}
    access.apply(queue | {"metadata": named, "spec": {"clusterQueue": "none"}})
    trial = ["create", "job", "a", "--image=a", "--dry-run=server", "--output=yaml"]
    wait_for(lambda: "queue-name: default" in deployment.kubectl(*trial))
    assert "fresh" in team[0].tfeks("logs").stdout
    queued = team[0].submit("a").path.name
    assert deployment.get("job", queued)["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "tfeks"

    # The same webhook once more, for this namespace alone, at a port where nothing listens.
    (registration,) = access.get("validatingwebhookconfigurations")["items"]
    hook = next(each for each in registration["webhooks"] if each["name"] == "vjob.kb.io") | {
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": deployment.namespace}},
    }
    access.apply(registration | {"metadata": {"name": deployment.namespace}, "webhooks": [hook]})
    try:
        wait_for(lambda: deployment.tfeks("ls").returncode)
        for command in ("stop", "logs", "fetch"):
            assert "delete job RUN` frees its GPUs" in team[0].tfeks(command, "digits", status=1).stderr
        access.kubectl(f"--kubeconfig={team[0].kubeconfig}", "delete", "job", run.path.name)
        wait_for(lambda: run.text("checkpoint") == "saved")
    finally:
        access.kubectl("delete", "validatingwebhookconfiguration", deployment.namespace)
