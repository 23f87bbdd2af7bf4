"""Starts a run's launchers as the kubelet would, without the start-up of the `tfeks` command."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from tfeks.agent.launch import COORDINATOR
from tfeks.backends.local import machine, pods
from tfeks.config import parse
from tfeks.manifests import build


class LocalRun:
    """The files of one run, laid out in `folder`. The code is in `folder`/src."""

    def __init__(
        self, folder: Path, python: Path, cleanup: ExitStack, gpus: int = 0, data: Path | None = None, **training: Any
    ) -> None:
        config = parse({"training": {"source": "src", **training}}, folder, "us-west-2")
        workload = build(config)
        self.tasks = config.training.tasks
        self.ports = machine.reserve_ports([COORDINATOR, *self.tasks], cleanup)
        host = pods.LocalHost(python, data or folder / "data", {}, {}, [str(number) for number in range(gpus)], folder)
        (folder / "pods").mkdir()
        self.containers = pods.containers(workload.runs[0].job, workload.objects, host, self.ports, folder / "pods")
        self.run_dir = Path(self.containers[0].environment["TFEKS_RUN_DIR"])

    @contextmanager
    def launched(self) -> Iterator[list[psutil.Process]]:
        started = [subprocess.Popen(c.command, env=c.environment, stdout=subprocess.DEVNULL) for c in self.containers]
        try:
            yield [psutil.Process(process.pid) for process in started]
        finally:
            for process in started:
                process.terminate()
            for process in started:
                process.wait()
