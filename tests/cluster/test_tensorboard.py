"""`tfeks tensorboard` against a real cluster, with the bundled example's curves."""

import json
import signal
from urllib.parse import urlencode, urlsplit

import psutil

from tests.cluster.commands import ROOMY, get, started, submit, tfeks
from tests.cluster.harness import access
from tests.support import RunDirectory, wait_for


def test_the_examples_curve_is_served_on_loopback_only(deployment):
    submit(deployment, enabled=False)
    assert "tensorboard.enabled" in tfeks(deployment, "tensorboard", status=1).stderr
    worker = {"replicas": 1, "gpus": 0, "resources": ROOMY}
    (run,) = submit(
        deployment,
        image=access.TENSORFLOW_IMAGE,
        worker=worker,
        enabled=True,
        sections={"tensorboard": {"enabled": True}},
    )
    with started(deployment, "tensorboard", "--port", "0") as forward:
        url = forward.stdout.readline().strip()
        listening = [each.laddr for each in psutil.Process(forward.pid).net_connections() if each.status == "LISTEN"]
        assert listening == [("127.0.0.1", urlsplit(url).port)]
        tfeks(deployment, "wait")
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
