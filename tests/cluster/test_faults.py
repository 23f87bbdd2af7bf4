"""Pods that cannot start, are lost in numbers, are cut off, or lose their volume."""

import json
import os
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.cluster.harness import settings
from tests.support import wait_for
from tests.tools import call

SMALL = {"resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}}
IGNORED = "batch.kubernetes.io/job-index-ignored-failure-count"


def failure(deployment):
    assert deployment.outcome()[0] == "Failed"
    assert not deployment.live_pods()
    return deployment.tfeks("wait").stdout


def test_image_that_cannot_be_pulled_fails_the_run_with_a_message_and_a_wait_for_a_node_does_not(deployment):
    posts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer((settings.ADDRESS, 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://{settings.ADDRESS}:{server.server_port}/"
        deployment.configure("pass", timeouts={"start": "5s"}, secretEnv={"URL": url}, notify="URL", enabled=False)
        deployment.project.up()
        waiting = deployment.tfeks("submit", "--set=name=waiting", "--set=nodeSelector.no=such").stdout.strip()
        deployment.id = deployment.tfeks("submit", "--set=image=127.0.0.1:1/absent:1").stdout.strip()
        assert deployment.outcome()[0] == "Failed"
        (message,) = wait_for(lambda: posts)
        server.shutdown()
    shown = {run["id"]: run for run in json.loads(deployment.tfeks("status", "--json").stdout)["runs"]}
    assert (shown[waiting]["state"], shown[deployment.id]["state"]) == ("waiting", "failed")
    assert all(
        "cannot pull the image 127.0.0.1:1/absent:1" in text for text in (message, shown[deployment.id]["reason"])
    )
    assert not deployment.live_pods()


def test_volume_that_cannot_be_mounted_fails_the_run(deployment):
    deployment.configure("pass", timeouts={"start": "5s"})
    deployment.volume.rmdir()
    deployment.apply()
    assert "cannot mount a volume" in failure(deployment)


def test_lost_pods_spend_no_retry_and_their_replacement_does_not_slow_down(deployment):
    deployment.configure("signal.pause()", strategy="all-reduce", worker={"replicas": 8, **SMALL}, backoffLimit=0)
    run = deployment.apply()
    run.wait_for_start(*(f"worker-{number}" for number in range(8)))
    for index in range(1, 8):
        deployment.evict(index)
    # With one back-off for the whole Job this takes 10 minutes, longer than the test waits.
    run.wait_for_start("worker-7", number=2)
    for start in (3, 4):
        # The count that doubles the next delay.
        wait_for(lambda: deployment.get("pod", deployment.pod(1))["metadata"]["annotations"].get(IGNORED) == "0")
        deployment.kubectl("delete", "pod", deployment.pod(1), "--wait=false")
        run.wait_for_start("worker-1", number=start)
    assert (run.record["failures"], deployment.job()["status"].get("failed")) == (0, None)


def test_status_tells_that_a_lost_pod_will_be_replaced(deployment):
    deployment.configure("signal.pause()", strategy="all-reduce", worker={"replicas": 1, **SMALL})
    run = deployment.apply()
    run.wait_for_start("worker-0")
    (launcher, _), *_ = deployment.processes(0, "worker")
    os.kill(launcher, signal.SIGSTOP)  # the pod cannot end, so its replacement cannot come before we have looked
    try:
        deployment.kubectl("delete", "pod", deployment.pod(0), "--grace-period=600", "--wait=false")
        assert "replaces a lost one" in deployment.tfeks("status").stdout
    finally:
        os.kill(launcher, signal.SIGCONT)
    run.wait_for_start("worker-0", number=2)
    wait_for(lambda: "replaces a lost one" not in deployment.tfeks("status").stdout, "status to follow")


@contextmanager
def cut_off(deployment, index):
    """Ends the pod's connections to its peers, and refuses new ones, in the pod's own network namespace."""
    (launcher, _), *_ = deployment.processes(index, "worker")
    rule = ["OUTPUT", "-p", "tcp", "-j", "REJECT", "--reject-with", "tcp-reset"]
    iptables = ["nsenter", f"--target={launcher}", "--net", "iptables"]
    call(*iptables, "-A", *rule)
    yield
    call(*iptables, "-D", *rule)


def test_others_go_on_while_a_worker_is_cut_off_for_longer_than_the_start_timeout(deployment):
    deployment.configure("until('finish' if ROLE == 'chief' else 'never')", timeouts={"start": "20s"}, backoffLimit=0)
    run = deployment.apply()
    run.wait_for_start("chief-0", "worker-1")
    with cut_off(deployment, 1):
        wait_for(lambda: "lost pod 0" in deployment.kubectl("logs", deployment.pod(1), "-c", "worker"))
        threading.Event().wait(25)
    run.wait_for_start("worker-1", number=2)
    (run.path / "finish").touch()
    assert (deployment.completes(), len(run.starts("chief-0"))) == (True, 1)


@pytest.mark.parametrize("fault", ["No space left on device", "Read-only file system"])
def test_volume_that_fails_ends_the_run_and_is_named(deployment, fault):
    deployment.configure("\nwhile True: print('step'); time.sleep(1)", strategy="all-reduce", timeouts={"stall": "10s"})
    full = "space" in fault
    call("mount", "-t", "tmpfs", "-o", f"size=4m,mode=777,{'rw' if full else 'ro'}", "tmpfs", deployment.volume)
    run = deployment.apply()
    if full:
        run.wait_for_start("worker-0", "worker-1")
        with pytest.raises(OSError):
            (deployment.volume / "filler").write_bytes(bytes(4 << 20))
    assert fault in failure(deployment)
    assert fault in run.record.get("reason", "") or not full
    assert not any("Traceback" in deployment.kubectl("logs", pod["metadata"]["name"]) for pod in deployment.pods())
