"""Submitting a run, and the change from one run to the next, in Kueue on the test cluster."""

import itertools
import shlex
import tempfile
import time
import uuid
from pathlib import Path

from tests.cluster.deployment import Deployment
from tests.cluster.harness import extensions
from tests.support import wait_for

from .measure import TFEKS, Figures, command, interleave, report

SCRIPT = """
    (RUN / "first").write_text(str(time.time()))
    until("finish")
    (RUN / "last").write_text(str(time.time()))
"""
WORKER = {"replicas": 1, "resources": {"requests": {"cpu": 1, "memory": "100Mi"}}}


def main() -> None:
    extensions.start_kueue()
    with tempfile.TemporaryDirectory() as folder:
        stack, numbers = Deployment(Path(folder, "project"), f"bench-{uuid.uuid4().hex[:8]}"), itertools.count()
        queue = {"queue": {"enabled": True, "quota": {"cpu": 1}}}
        stack.configure(SCRIPT, queue, enabled=False, strategy="independent", worker=WORKER)
        stack.project.up()
        runs = Path(str(stack.volume), "runs")

        def submit() -> Path:
            run_id = stack.tfeks("submit", f"--set=hyperparameters.n={next(numbers)}").stdout.strip()
            return runs / str(run_id)

        def moment(run: Path, name: str) -> float:
            return float(wait_for(lambda: (run / name).exists() and (run / name).read_text()))

        def clear() -> None:
            stack.kubectl("delete", "jobs", "--all", "--cascade=foreground")

        def next_in_queue() -> Figures:
            first, second = submit(), submit()
            moment(first, "first")
            time.sleep(2)  # for the kubelet to report the pod as running
            (first / "finish").touch()
            seconds = moment(second, "first") - moment(first, "last")
            clear()
            return {"seconds": seconds}

        def on_idle_cluster() -> Figures:
            rendered = stack.tfeks("render", f"--set=hyperparameters.n={next(numbers)}", "--set=name=idle").stdout
            *others, job = rendered.split("\n---\n")
            stack.kubectl("apply", "--filename=-", stdin="\n---\n".join(others))
            began, name = time.time(), stack.kubectl("create", "-oname", "--filename=-", stdin=job).strip()
            seconds = moment(runs / name.partition("/")[2], "first") - began
            clear()
            return {"seconds": seconds}

        got = interleave(5, queued=next_in_queue, idle=on_idle_cluster)
        report(
            "One run ends, until the next one's output", got["queued"]["seconds"], got["idle"]["seconds"], "s", "<= 1.5"
        )

        def timed(verb: str, rest: str = "") -> Figures:
            words = [*TFEKS, verb, "-C", str(stack.project.directory), f"--set=hyperparameters.n={next(numbers)}"]
            return command(["sh", "-c", shlex.join(words) + rest])()

        moment(submit(), "first")  # holds the quota, so that no pod starts during a measurement
        got = interleave(9, ours=lambda: timed("submit", " 2>&1"), bare=lambda: timed("render", "| kubectl apply -f -"))
        report("Submitting a run", got["ours"]["seconds"], got["bare"]["seconds"], "s", "<= 1.2")
        stack.kubectl("delete", "namespace", stack.namespace, "--wait=false")
