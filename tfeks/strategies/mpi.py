"""The command as the ranks of one `mpirun`. agent/mpi starts that, and its daemons in the other pods."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from .base import Strategy, TaskContext
from .independent import Independent

STARTER = re.compile(r"(mpirun|mpiexec|orterun|prterun|horovodrun)(\.\w+)?")


class Mpi(Strategy):
    name = example = "mpi"
    example_requirements = ("mpi4py", "mpich")
    default_image = Independent.default_image
    frameworks = Independent.frameworks
    under_mpirun = True
    advice_when_alone = "The program must call MPI_Init, from the same MPI as the `mpirun` on its PATH."

    def variables(self, task: TaskContext) -> dict[str, str]:
        return {"TFEKS_MPI": "1"}

    def processes(self, command: Sequence[str], gpus: int) -> int:
        return gpus or 1

    def refusals(self, command: Sequence[str], workers: int, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        if found := re.search(rf"(?:^|[\s/;&]){STARTER.pattern}\s", " ".join(command)):
            yield "command", f"has {found[1]}, but tfeks starts mpirun itself. Give only the command of one rank."
