"""Finds Open MPI's or MPICH's `mpirun`, and spells its options."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess

from .. import layout
from ..launch import Launch, own_command
from ..outcomes import Fatal
from ..output import tail_text

LEAD_SOCKET, _SHELL = "mpi-lead.socket", "mpi-shell"  # in the scratch folder
_VENDOR = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"


def write_shell(spec: Launch) -> None:
    """In every pod, because the daemons of Open MPI 4 look for it too."""
    call = shlex.join(own_command("mpi-shell", str(spec.scratch_dir / LEAD_SOCKET)))
    (spec.scratch_dir / _SHELL).write_text(f'#!/bin/sh\nexec {call} "$@"\n')
    (spec.scratch_dir / _SHELL).chmod(0o755)


def command(spec: Launch, host_sockets: list[str]) -> list[str]:
    """Under `tfeks run` all ranks are mpirun's own children, as Open MPI's daemons refuse to use loopback."""
    program, is_open_mpi = _find(spec)
    ranks, local = spec.workers * spec.processes, bool(spec.local_ports)
    names = [spec.address(task)[0] for task in spec.group]
    hosts = f"127.0.0.1:{ranks}" if local else ",".join(f"{name}:{spec.processes}" for name in names)
    shell = spec.scratch_dir / _SHELL
    if is_open_mpi:
        options = ["--allow-run-as-root", "--host", hosts, "--map-by", "slot", "--bind-to", "none"]
        if not local:  # version 5 translates these names of version 4
            options += ["--leave-session-attached", "--mca", "plm_rsh_agent", str(shell)]
            options += ["--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "routed", "direct"]
    else:
        options = ["-hosts", hosts, "-localhost", names[0], "-genvnone"]
        options += ["-launcher", "fork"] if local else ["-launcher", "rsh", "-launcher-exec", str(shell)]
    return [program, *options, "-n", str(ranks), *own_command("mpi-rank", str(spec.processes), *host_sockets)]


def _find(spec: Launch) -> tuple[str, bool]:
    """The program, and whether it is Open MPI's."""
    fix = "Put mpich or openmpi in training.requirements, or use an image that has one of them"
    program = shutil.which("mpirun")
    if not program:
        raise Fatal(f"strategy mpi finds no mpirun on PATH. {fix}")
    version = subprocess.run([program, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    is_open_mpi = b"Open MPI" in version or b"OpenRTE" in version
    if not is_open_mpi and b"HYDRA" not in version:
        raise Fatal(f"{program} is neither Open MPI's nor MPICH's: it says {tail_text(version)[:200]!r}. {fix}")
    # Under the other's mpirun, each process would be rank 0 of 1 and succeed alone.
    unobserved = {name: value for name, value in os.environ.items() if name != layout.FACTS_VARIABLE}
    asking = [spec.interpreter, "-c", _VENDOR]
    vendor = subprocess.run(asking, env=unobserved, capture_output=True, text=True).stdout.strip()
    if vendor and ("Open MPI" in vendor) != is_open_mpi:
        raise Fatal(
            f"mpi4py uses {vendor}, but {program} belongs to {'Open MPI' if is_open_mpi else 'MPICH'}. "
            "Take both from the image, or put both a newer mpi4py and an MPI in training.requirements"
        )
    return program, is_open_mpi
