"""What a strategy decides. The defaults describe workers that start together, under worker 0 as the lead."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple


def role(task: str) -> str:
    """A task is named `<role>-<index>`, and runs in the pod of that index."""
    return task.partition("-")[0]


def index(task: str) -> int:
    return int(task.partition("-")[2])


class TaskContext(NamedTuple):
    name: str
    addresses: Mapping[str, tuple[str, int]]  # of the tasks that start with it, the lead first
    gpus: int  # of each worker
    env: Mapping[str, str]  # training.env
    worker_is_chief: bool = False  # worker 0 stands for the chief that the user has asked for
    inexact: bool = False  # training.exact is false
    nccl: bool = True


class Framework(NamedTuple):
    module: str
    sees_gpu: str  # a Python expression, for the GPU check
    multiplies: str  # another: a matrix product, and around it kernels of the framework's own
    check_env: Mapping[str, str] = {}


# By default the first two would take most of the GPU's memory, which takes time.
TENSORFLOW = Framework(
    "tensorflow",
    "tensorflow.config.list_physical_devices('GPU')",
    "tensorflow.tanh(tensorflow.matmul(*[tensorflow.random.normal((8, 8))] * 2)).numpy()",
    {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
)
JAX = Framework(
    "jax",
    "jax.default_backend() == 'gpu'",
    "jax.numpy.matmul(*[jax.numpy.ones((8, 8))] * 2).sum().item()",
    {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
)
TORCH = Framework("torch", "torch.cuda.is_available()", "torch.ones(8, 8, device='cuda').matrix_power(2).sum().item()")


class Strategy:
    name: str
    default_image: str  # part of run ids, so it never changes
    local_packages: tuple[str, str] | None = None  # what stands for that image in `tfeks run`: without and with CUDA
    example = "digits"  # what runs when `source` is unset
    example_requirements: tuple[str, ...] = ()
    frameworks: Sequence[Framework] = ()  # the GPU check passes if one of these sees a GPU
    has_servers = False
    optional_roles: Sequence[str] = ()  # `chief` and `evaluator`
    under_mpirun = False
    runs_together = True  # False: each worker is its own lead, and all of them must succeed
    distributes_script = False  # tfeks does, and resumes it too: each worker runs all of it, from a clean folder
    distributed_pattern = ""  # what the code of a script that distributes itself matches
    advice_when_alone = ""  # for a run whose tasks never connected

    @property
    def shares_files(self) -> bool:
        """Whether a task sees the others' files, as a script that distributes itself does on one machine."""
        return self.runs_together and not self.distributes_script

    def tasks(self, workers: int, servers: int, roles: Collection[str]) -> list[str]:
        """The lead comes first. `roles` are those that have a command."""
        counts = {"chief": 1, "worker": workers, "ps": servers, "evaluator": 1}
        return [f"{name}-{number}" for name, count in counts.items() if name in roles for number in range(count)]

    def processes(self, command: Sequence[str], gpus: int) -> int:
        """How many share a worker's CPUs."""
        return max(gpus, 1) if "torchrun" in str(command) else 1

    def variables(self, task: TaskContext) -> dict[str, str]:
        return {}

    def reduces_keras_gradients(self, workers: int, gpus: int) -> bool:
        return False

    def refusals(self, command: Sequence[str], workers: int, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Keys of `training` that cannot work, each with the reason."""
        return iter(())
