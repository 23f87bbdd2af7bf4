"""Submitting and stopping 256 trials that wait in Kueue on the test cluster, against kubectl on the same objects."""

import itertools
import json
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from tests.cluster.deployment import Deployment
from tests.cluster.harness import extensions
from tests.support import wait_for

from .measure import Figures, interleave, report

TRIALS = 256
WORKER = {"replicas": 1, "resources": {"requests": {"cpu": 1, "memory": "100Mi"}}}
SCRIPT = 'os.environ["TFEKS_HYPERPARAMETERS"]\nuntil("finish")'
STOP = json.dumps({"spec": {"activeDeadlineSeconds": 1, "parallelism": 0}})  # as `tfeks stop` ends a queued Job


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main() -> None:
    extensions.start_kueue()
    with tempfile.TemporaryDirectory() as folder:
        stack, numbers = Deployment(Path(folder, "project"), f"bench-{uuid.uuid4().hex[:8]}"), itertools.count()
        queue = {"queue": {"enabled": True, "quota": {"cpu": 1}}}
        stack.configure(SCRIPT, queue, enabled=False, strategy="independent", worker=WORKER)
        stack.project.up()

        def tfeks(*words: str) -> str:
            done = stack.tfeks(*words)
            assert done.returncode == 0, done.stderr
            return str(done.stdout)

        def keys() -> list[str]:
            return [f"--set=name=round-{next(numbers)}", f"--set=sweep.n={list(range(TRIALS))}"]

        def settle() -> None:
            wait_for(lambda: len(stack.kubectl("get", "workloads", "-oname").split()) == TRIALS, timeout=900)
            wait_for(running)

        def running() -> str:
            return str(
                stack.kubectl("get", "pods", "-oname", "-ltfeks.io/run", "--field-selector=status.phase=Running")
            )

        def clear() -> None:
            kinds, selector = "jobs,configmaps,services,networkpolicies", "--selector=tfeks.io/run"
            stack.kubectl("delete", kinds, selector, "--wait=false", "--ignore-not-found")
            wait_for(
                lambda: not stack.kubectl("get", "workloads,pods", "--selector=!app.kubernetes.io/component", "-oname"),
                timeout=900,
            )

        def ours() -> Figures:
            words = keys()
            first = timed(lambda: tfeks("submit", *words))
            settle()
            again = timed(lambda: tfeks("submit", *words))
            stop = timed(lambda: tfeks("stop", words[0].rpartition("=")[2] + "-", "--all"))
            clear()
            return {"submit": first, "again": again, "stop": stop}

        def bare() -> Figures:
            objects = json.loads(tfeks("render", "--json", *keys()))["items"]
            own = [
                each
                for each in objects
                if "tfeks.io/run" in each["metadata"]["labels"] or each["metadata"]["name"].startswith("sweep")
            ]
            listed = {"apiVersion": "v1", "kind": "List", "items": own}
            first = timed(lambda: stack.kubectl("apply", "--filename=-", stdin=json.dumps(listed)))
            settle()
            jobs = json.dumps(listed | {"items": [each for each in reversed(own) if each["kind"] == "Job"]})
            stop = timed(lambda: stack.kubectl("patch", "--type=merge", f"--patch={STOP}", "--filename=-", stdin=jobs))
            stop += timed(lambda: wait_for(lambda: not running()))
            clear()
            return {"submit": first, "stop": stop}

        got = interleave(3, ours=ours, bare=bare)
        report(f"Submitting {TRIALS} trials", got["ours"]["submit"], got["bare"]["submit"], "s", "<= 1.5")
        report(
            "Submitting them again, against the first time", got["ours"]["again"], got["ours"]["submit"], "s", "<= 1"
        )
        report("Stopping them", got["ours"]["stop"], got["bare"]["stop"], "s", "<= 1.5")
        stack.kubectl("delete", "namespace", stack.namespace, "--wait=false")
