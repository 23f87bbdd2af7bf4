"""torch.distributed, started by the script itself, by torchrun or by Lightning."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from .base import TORCH, Strategy, TaskContext, index

_PORTS = ("MASTER_PORT", "PET_MASTER_PORT")
_SINGLE_NODE = re.compile(
    r"(?:torchrun|torch\.distributed\.run)(?:(?!\.py).)*? "
    r"(--standalone|--nnodes[= ]1(?!\S)|--(?:rdzv[-_]endpoint|master[-_]addr)[= ](?:localhost|127\.0\.0\.1))",
    re.DOTALL,
)


class PyTorch(Strategy):
    name = example = "pytorch"
    default_image = "pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime"
    frameworks = (TORCH,)
    distributed_pattern = r"(?i)distributed|lightning|accelerate|deepspeed|transformers|ignite|MASTER_ADDR|\bRANK\b"
    advice_when_alone = "Call torch.distributed.init_process_group, or use `strategy: independent`."

    def variables(self, task: TaskContext) -> dict[str, str]:
        (host, usual), rank, workers = task.addresses["worker-0"], index(task.name), len(task.addresses)
        port = next((task.env[name] for name in _PORTS if name in task.env), usual)
        values = {
            # For init_process_group("env://") in a script that runs once in each pod.
            "MASTER_ADDR": host,
            "MASTER_PORT": port,
            "RANK": rank,
            "NODE_RANK": rank,
            "WORLD_SIZE": workers,
            "LOCAL_RANK": 0,
            "LOCAL_WORLD_SIZE": 1,
            # torchrun reads its options from PET_*, and sets the ones above anew for its processes.
            "PET_MASTER_ADDR": host,
            "PET_MASTER_PORT": port,
            "PET_NODE_RANK": rank,
            "PET_NNODES": workers,
            "PET_NPROC_PER_NODE": task.env.get("PET_NPROC_PER_NODE", task.gpus or 1),
        }
        return {name: str(value) for name, value in values.items()}

    def refusals(self, command: Sequence[str], workers: int, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        if workers > 1 and (option := _SINGLE_NODE.search(" ".join(command))):
            fix = "Remove it, since tfeks tells torchrun its peers, or set worker.replicas to 1."
            yield "command", f"has torchrun's {option[1]}, which keeps the {workers} workers apart. {fix}"
        for name in env.keys() & _PORTS:
            if not (env[name].isdecimal() and 1024 <= int(env[name]) < 2**16):
                yield f"env.{name}", "is not a port from 1024 to 65535. Remove it."
