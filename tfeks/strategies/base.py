"""What a strategy decides. The defaults describe workers that start together, under worker 0 as the lead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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


class Strategy:
    name: str
    default_image: str  # part of run ids, so it never changes
    example = "digits"  # what runs when `source` is unset
    frameworks: Sequence[str] = ()  # the GPU check passes if one of these modules sees a GPU
    has_servers = False
    runs_together = True  # False: each worker is its own lead, and all of them must succeed
    mirrors_lead = False  # the other workers make only copies of the lead's files
    needs_startup_hook = False  # agent/site/sitecustomize.py
    distributed_pattern = ""  # what the code of a script that distributes itself matches
    advice_when_alone = ""  # for a run whose tasks never connected

    def tasks(self, workers: int, servers: int) -> list[str]:
        """The lead comes first."""
        return [f"worker-{number}" for number in range(workers)]

    def variables(self, task: TaskContext) -> dict[str, str]:
        return {}

    def reduces_keras_gradients(self, workers: int, gpus: int) -> bool:
        return False

    def refusals(self, command: Sequence[str], workers: int, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Keys of `training` that cannot work, each with the reason."""
        return iter(())
