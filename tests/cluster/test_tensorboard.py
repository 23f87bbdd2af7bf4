"""`tfeks tensorboard` against a real cluster, with the bundled example's curves."""

import json
import signal
import socket
import subprocess
from urllib.parse import urlencode, urlsplit

import psutil
import pytest

from tests.cluster.commands import ROOMY, get, started, submit, tfeks
from tests.cluster.harness import access
from tests.cluster.members import Member
from tests.support import TFEKS, RunDirectory, wait_for

ON_DEMAND = "--selector=app.kubernetes.io/component=tensorboard-on-demand"
KILLED = """
import os, sys, tfeks
from tfeks.backends.kubernetes import tensorboard
tensorboard._LEASE_SECONDS, tensorboard.forward = 3, lambda *_: os.kill(os.getpid(), 9)
tfeks.Client().tensorboard(run=sys.argv[1]).__enter__()
"""


def test_a_member_gets_the_examples_curve_on_demand_and_on_loopback_only(deployment):
    member, worker = Member(deployment, "ada"), {"replicas": 1, "gpus": 0, "resources": ROOMY}
    sections = {"cluster": {"members": [member.name]}}
    (run,) = submit(deployment, image=access.TENSORFLOW_IMAGE, worker=worker, sections=sections)
    deployment.project.env["KUBECONFIG"] = str(member.kubeconfig)
    with started(deployment, "tensorboard", "--port", "0") as forward:
        url = forward.stdout.readline().strip()
        listening = [each.laddr for each in psutil.Process(forward.pid).net_connections() if each.status == "LISTEN"]
        assert listening == [("127.0.0.1", urlsplit(url).port)]
        (pod,) = deployment.get("pods", ON_DEMAND)["items"]
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((pod["status"]["podIP"], 6006))
        tfeks(deployment, "wait", run)
        metrics = RunDirectory(deployment.volume / "runs" / run).metrics
        expected = [(each["step"], round(each["accuracy"], 4)) for each in metrics]
        assert len(expected) > 1

        def curve():
            name, scalars = f"{run}/tensorboard", f"{url}data/plugin/scalars/"
            if name in json.loads(get(f"{scalars}tags")):
                points = json.loads(get(f"{scalars}scalars?{urlencode({'run': name, 'tag': 'accuracy'})}"))
                return [(step, round(value, 4)) for _, step, value in points]

        wait_for(lambda: curve() == expected)
        assert len(get(f"{url}index.js")) > 2**20
        forward.send_signal(signal.SIGTERM)
        assert forward.wait() == 0
    wait_for(lambda: not deployment.get("jobs,pods", ON_DEMAND)["items"], "its pod to go", timeout=45)

    where = {"cwd": deployment.project.directory, "env": deployment.project.env}
    assert subprocess.run([TFEKS[0], "-c", KILLED, run], **where).returncode == -signal.SIGKILL
    wait_for(lambda: not deployment.get("jobs,pods", ON_DEMAND)["items"], "its Job to expire", timeout=90)


def test_the_stacks_own_tensorboard_is_used_where_there_is_one(deployment):
    submit(deployment, enabled=False, image=access.TENSORFLOW_IMAGE, sections={"tensorboard": {"enabled": True}})
    with started(deployment, "tensorboard", "--port", "0") as forward:
        assert b"/data/runs" in get(f"{forward.stdout.readline().strip()}data/environment")
        assert not deployment.get("jobs", ON_DEMAND)["items"]
