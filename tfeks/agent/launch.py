"""What this container is to do: its tasks, their peers' addresses and their environment."""

from __future__ import annotations

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..strategies import STRATEGIES, Strategy, TaskContext
from ..strategies.base import index, role
from . import layout, masking, record

COORDINATOR = "coordinator-0"
_PORTS = {"coordinator": 2219, "chief": 2220, "ps": 2221, "worker": 2222, "evaluator": 2223}

_RUN_VARIABLES = ("RUN_DIR", "RUN_ID", "DATA_DIR", "DATASETS_DIR", "SCRATCH_DIR", "HYPERPARAMETERS")


def mounted(path: str) -> Path:
    """Where one of the layout's `/tfeks` folders really is."""
    return Path(os.path.abspath(__file__)).parents[3] / Path(path).name


def own_command(*arguments: str) -> list[str]:
    """Starts another part of the launcher."""
    return [sys.executable, "-I", "-B", "-X", "utf8", str(mounted(layout.LAUNCHER) / layout.MAIN), *arguments]


@dataclass(frozen=True)
class Launch:
    # From launch.json.
    id: str
    settings: dict[str, Any]
    trial: dict[str, Any]
    sweep: dict[str, Any] | None  # a `record.Sweep`
    most_nodes: int | None  # that its trials can hold together
    workers: int
    servers: int
    gpus: int
    backoff_limit: int
    restart_policy: str
    start_timeout: int
    stall_timeout: int
    total_timeout: int
    finish_timeout: int
    success_policy: str | None
    lead_decides: bool  # for run.json
    secrets: list[str]
    first_sound_keras: str
    notify: str | None  # the variable with the webhook's URL
    budget_seconds: int | None
    budget_usd: float | None
    idle_seconds: int  # for which its nodes bill beyond its own time
    data: list[str]  # to copy to the pod's disk
    disk_limit: int | None
    efa: bool
    usd_per_hour: float | None
    nodes: float | None
    idle_gpu_timeout: int | None
    cores: int  # the worker's CPU limit, rounded up
    keys: dict[str, Any]  # for `retry`
    keras_upgrade: str | None  # a requirement to add, if the image's Keras is older than that
    projects: dict[str, Any]  # by each line that installs a folder of the code: its name and its dependencies
    # From the container.
    container: str
    pod: int
    submission: str  # changes when the Job is made again
    run_dir: Path
    data_dir: Path
    scratch_dir: Path  # the launcher's own, on the local disk
    local_ports: dict[str, int]  # under `tfeks run`, where all tasks share one address

    @classmethod
    def load(cls, container: str) -> Launch:
        launch = json.loads((mounted(layout.CONFIG) / layout.LAUNCH_FILE).read_bytes())
        launch["gpus"] = int(os.environ.get("TFEKS_LOCAL_GPUS", launch["gpus"]))
        launch["efa"] &= "TFEKS_LOCAL_PORTS" not in os.environ
        return cls(
            **launch,
            container=container,
            pod=int(os.environ["TFEKS_POD_INDEX"]),
            submission=os.environ["TFEKS_SUBMISSION"],
            run_dir=Path(os.environ["TFEKS_RUN_DIR"]),
            data_dir=Path(os.environ["TFEKS_DATA_DIR"]),
            scratch_dir=Path(os.environ["TFEKS_SCRATCH_DIR"]).with_name(f"tfeks-{container}"),
            local_ports=json.loads(os.environ.get("TFEKS_LOCAL_PORTS", "{}")),
        )

    @property
    def strategy(self) -> Strategy:
        return STRATEGIES[self.settings["strategy"]]

    @property
    def reduces_gradients(self) -> bool:
        return self.strategy.reduces_keras_gradients(self.workers, self.gpus)

    @property
    def group(self) -> list[str]:
        """The tasks that start and restart together, the lead first."""
        tasks = self.strategy.tasks(self.workers, self.servers, self.settings["commands"])
        return tasks if self.strategy.runs_together else [f"worker-{self.pod}"]

    @property
    def processes(self) -> int:
        """Of each worker."""
        return self.strategy.processes(self.settings["commands"]["worker"], self.gpus)

    @property
    def has_chief(self) -> bool:
        return "chief" in self.settings["commands"]

    @property
    def time_limit(self) -> int:
        return min(self.total_timeout, self.budget_seconds or self.total_timeout)

    @property
    def silence_limit(self) -> int:
        """How long the volume, or the lead's launcher, may give no answer."""
        return max(min(self.stall_timeout, 300), 10)

    @property
    def lead(self) -> str:
        return self.group[0]

    @property
    def tasks(self) -> list[str]:
        """The tasks of this container."""
        sidecar = self.container == "parameter-server"
        return [task for task in self.group if index(task) == self.pod and (role(task) == "ps") == sidecar]

    @property
    def private_dir(self) -> Path:
        return record.private_dir(self.run_dir)

    @property
    def secret_values(self) -> list[bytes]:
        return masking.spellings(os.environ.get(name, "") for name in self.secrets)

    def is_replaceable(self, task: str) -> bool:
        """A worker that serves a chief holds no state: the others go on without it, and it can rejoin."""
        return self.has_chief and role(task) == "worker"

    def folder_owner(self, task: str) -> str:
        """An evaluator works in the lead's folder, as TensorFlow itself looks there for new checkpoints."""
        return self.lead if role(task) == "evaluator" else task

    def address(self, task: str) -> tuple[str, int]:
        if self.local_ports:
            return "127.0.0.1", self.local_ports[task]
        return f"{self.id}-{index(task)}.{self.id}", _PORTS[role(task)]

    @property
    def interpreter(self) -> str:
        """The Python that the worker's command names, or else the launcher's."""
        program: str = self.settings["commands"]["worker"][0]
        return program if re.fullmatch(r"python[\d.]*", os.path.basename(program)) else sys.executable

    @property
    def run_variables(self) -> dict[str, str]:
        """Those of tfeks's variables that all tasks share."""
        shared = {f"TFEKS_{name}": os.environ[f"TFEKS_{name}"] for name in _RUN_VARIABLES}
        return shared | {"TFEKS_WORKERS": str(self.workers)}

    def variables(self, task: str) -> dict[str, str]:
        """All that tfeks sets for a task."""
        result = {**self.run_variables, "TFEKS_ROLE": role(task), "TFEKS_INDEX": str(index(task))}
        if role(task) != "worker" or not self.gpus:
            result["CUDA_VISIBLE_DEVICES"] = ""
        if self.sweep:
            result["TFEKS_SWEEP_ID"] = self.sweep["id"]
            if self.workers * self.processes == 1 and not (self.servers or self.strategy.distributes_script):
                result["TFEKS_SEEDS_TRIAL"] = "1"
        addresses = {peer: self.address(peer) for peer in self.group}
        switches = ("workerIsChief" in self.settings, "inexact" in self.settings, self.keys["nccl"])
        context = TaskContext(task, addresses, self.gpus, self.settings["env"], *switches)
        return result | self.strategy.variables(context)
