"""What this container is to do: its tasks, their peers' addresses and their environment."""

from __future__ import annotations

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import layout

COORDINATOR = "coordinator-0"
COORDINATOR_PORT = 2219
_PORTS = {"coordinator": COORDINATOR_PORT, "chief": 2220, "ps": 2221, "worker": 2222}

_RUN_VARIABLES = ("RUN_DIR", "RUN_ID", "DATA_DIR", "DATASETS_DIR", "SCRATCH_DIR", "HYPERPARAMETERS")
# Under `pytorch` the user's own value of these stands. The others place a task, so they are always ours.
TORCH_DEFAULTS = ("MASTER_PORT", "PET_MASTER_PORT", "PET_NPROC_PER_NODE")


def role(task: str) -> str:
    """A task is named `<role>-<index>`, and runs in the pod of that index."""
    return task.partition("-")[0]


def index(task: str) -> int:
    return int(task.partition("-")[2])


def all_tasks(workers: int, servers: int) -> list[str]:
    """The lead comes first."""
    counts = {"chief": 1 if servers else 0, "worker": workers, "ps": servers}
    return [f"{name}-{number}" for name, count in counts.items() for number in range(count)]


def mounted(path: str) -> Path:
    """Where one of the layout's `/tfeks` folders really is."""
    return Path(os.path.abspath(__file__)).parents[1] / Path(path).name


@dataclass(frozen=True)
class Spec:
    # From launch.json.
    id: str
    settings: dict[str, Any]
    trial: dict[str, Any]
    workers: int
    servers: int
    gpus: int
    backoff_limit: int
    restart_policy: str
    start_timeout: int
    stall_timeout: int
    total_timeout: int
    finish_timeout: int
    success_policy: str
    secrets: list[str]
    reduces_gradients: bool
    first_sound_keras: str
    keras_upgrade: str | None  # a requirement to add, if the image's Keras is older than that
    # From the container.
    container: str
    pod: int
    submission: str  # changes when the Job is made again
    run_dir: Path
    data_dir: Path
    scratch_dir: Path
    local_ports: dict[str, int]  # under `tfeks run`, where all tasks share one address

    @classmethod
    def load(cls, container: str) -> Spec:
        launch = json.loads((mounted(layout.CONFIG) / layout.LAUNCH_FILE).read_bytes())
        launch["gpus"] = int(os.environ.get("TFEKS_LOCAL_GPUS", launch["gpus"]))
        return cls(
            **launch,
            container=container,
            pod=int(os.environ["TFEKS_POD_INDEX"]),
            submission=os.environ["TFEKS_SUBMISSION"],
            run_dir=Path(os.environ["TFEKS_RUN_DIR"]),
            data_dir=Path(os.environ["TFEKS_DATA_DIR"]),
            scratch_dir=Path(os.environ["TFEKS_SCRATCH_DIR"]) / f"tfeks-{container}",
            local_ports=json.loads(os.environ.get("TFEKS_LOCAL_PORTS", "{}")),
        )

    @property
    def strategy(self) -> str:
        return str(self.settings["strategy"])

    @property
    def gang(self) -> list[str]:
        """The tasks that start and restart together, the lead first."""
        return [f"worker-{self.pod}"] if self.strategy == "independent" else all_tasks(self.workers, self.servers)

    @property
    def tasks(self) -> list[str]:
        """The tasks of this container."""
        sidecar = self.container == "parameter-server"
        return [task for task in self.gang if index(task) == self.pod and (role(task) == "ps") == sidecar]

    @property
    def private_dir(self) -> Path:
        """The launcher's own files, outside `runs/` so that neither TensorBoard nor `fetch` walks them."""
        return self.data_dir / ".tfeks" / self.id

    @property
    def secret_values(self) -> list[bytes]:
        values = (os.fsencode(os.environ.get(name, "").strip()) for name in self.secrets)
        return [value for value in values if value]

    def is_spare(self, task: str) -> bool:
        """With parameter servers a worker holds no state: the others go on without it, and it can rejoin."""
        return bool(self.servers) and role(task) == "worker"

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
        if self.strategy == "keras":
            result["TFEKS_KERAS"] = "1"
        if role(task) != "worker" or not self.gpus:
            result["CUDA_VISIBLE_DEVICES"] = ""
        if self.strategy == "pytorch":
            result.update(self._torch_environment(task))
        elif self.strategy != "independent":
            cluster: dict[str, list[str]] = {}
            for peer in self.gang:
                cluster.setdefault(role(peer), []).append("{}:{}".format(*self.address(peer)))
            me = {"type": role(task), "index": index(task)}
            result["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": me, "environment": "cloud"})
        return result

    def _torch_environment(self, task: str) -> dict[str, str]:
        own = {name: os.environ[name] for name in TORCH_DEFAULTS if name in self.settings["env"]}
        host, usual = self.address("worker-0")
        port = own.get("MASTER_PORT", own.get("PET_MASTER_PORT", usual))
        values = {
            # For init_process_group("env://") in a script that runs once in each pod.
            "MASTER_ADDR": host,
            "MASTER_PORT": port,
            "RANK": index(task),
            "NODE_RANK": index(task),
            "WORLD_SIZE": self.workers,
            "LOCAL_RANK": 0,
            "LOCAL_WORLD_SIZE": 1,
            # torchrun reads its options from PET_*, and sets the ones above anew for its processes.
            "PET_MASTER_ADDR": host,
            "PET_MASTER_PORT": port,
            "PET_NODE_RANK": index(task),
            "PET_NNODES": self.workers,
            "PET_NPROC_PER_NODE": self.gpus or 1,
        }
        return {name: str(value) for name, value in values.items()} | own
