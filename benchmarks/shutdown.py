"""From the lead's exit until no pod runs, on the test cluster."""

import time
import uuid
from functools import partial
from pathlib import Path

from kubernetes import client, config, watch

from tests.cluster.harness import access
from tfeks.config import parse
from tfeks.manifests import build
from tfeks.manifests.common import RUN_LABEL

from .measure import Figures, interleave, report

ROUNDS = 3
# Serves as the training script, and as the whole container in the baseline.
SCRIPT = """
trap 'exit 143' TERM
touch "/data/up-$HOSTNAME-$1"
if [ "$1" = lead ]; then
  until [ -e /data/go ]; do sleep 0.05; done
  date +%s.%N > /data/exited
else
  sleep 999 & wait
fi
"""


def shutdown(bare: bool) -> Figures:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    volume = access.make_volume(name)
    shell = ["sh", "-c", SCRIPT, "sh"]
    training = {
        "image": access.PYTHON_IMAGE,
        "source": False,
        "command": [*shell, "lead"],
        "worker": {"gpus": 0, "command": [*shell, "worker"]},
        "parameterServer": {"command": [*shell, "server"]},
    }
    cluster = {"existing": {"context": access.CONTEXT}, "namespace": name}
    workload = build(parse({"cluster": cluster, "storage": {"storageClass": name}, "training": training}, Path()))
    if bare:
        pod = workload.runs[0].job["spec"]["template"]["spec"]
        first_leads = f'[ "$TFEKS_POD_INDEX" = 0 ] && set lead || set worker\n{SCRIPT}'
        pod["containers"][0]["command"], pod["initContainers"][0]["command"] = (
            ["sh", "-c", first_leads],
            [*shell, "server"],
        )
    access.apply(*workload.objects)
    while len(list(volume.glob("up-*"))) < 4:
        time.sleep(0.1)
    time.sleep(3)  # for the kubelet to report the pods as running

    api, running = client.CoreV1Api(), set()
    options = {"label_selector": RUN_LABEL, "resource_version": "0", "timeout_seconds": 120}
    for event in watch.Watch().stream(api.list_namespaced_pod, name, **options):
        seen = event["object"]
        if event["type"] != "DELETED" and seen.status.phase in ("Pending", "Running"):
            running.add(seen.metadata.name)
        else:
            running.discard(seen.metadata.name)
        if len(running) == 2:
            (volume / "go").touch()
        if not running:
            break
    seconds = time.time() - float((volume / "exited").read_text())
    access.kubectl("delete", "namespace", name)
    return {"seconds": seconds}


def main() -> None:
    config.load_kube_config(str(access.kubeconfig()))
    got = interleave(ROUNDS, launcher=partial(shutdown, False), shell=partial(shutdown, True))
    report("Lead exits, until no pod runs", got["launcher"]["seconds"], got["shell"]["seconds"], "s", "<= 1.2")
