"""Which files each kind of pod gets. The patterns are relative to the package `tfeks`."""

from __future__ import annotations

from functools import cache
from pathlib import Path

_ENTRY = ("__init__.py", "agent/__init__.py", "agent/__main__.py")
_RUN_DIRECTORY = (
    *(f"agent/{name}.py" for name in ("record", "storage")),
    *(f"agent/volume/{name}.py" for name in ("curves", "earlier", "metrics", "spending", "sweeps", "work")),
    *(f"agent/volume/{name}.py" for name in ("landing", "mentions", "traffic", "versions")),
)
_REPORTING = tuple(f"agent/{name}.py" for name in ("layout", "masking", "notify", "output"))
_PROCESSES = tuple(
    f"agent/{name}.py" for name in ("children", "connections", "launch", "link", "outcomes", "variables")
)

PARTS = {
    "launcher": (*_ENTRY, "agent/launcher/*.py", "agent/gpu/*.py"),
    "files": (*_REPORTING, *_RUN_DIRECTORY, "agent/volume/__init__.py"),
    "coordinator": (*_PROCESSES, "agent/coordinator/*.py", "strategies/*.py", "agent/hooks/*.py"),
    "keras": ("agent/hooks/tfeks_keras/*.py",),
    "keras-steps": ("agent/hooks/tfeks_keras/*/*.py",),
    "mpi": ("agent/mpi/*.py",),
    "watcher": (*_ENTRY, *_REPORTING, "agent/ledger.py", "agent/watcher.py"),
    "transfer": (*_RUN_DIRECTORY, "agent/layout.py", "agent/volume/*.py"),
}


def of_run(strategy: str) -> list[str]:
    """The parts in a run's pods. Each is a ConfigMap, since one would be too large for `kubectl apply`."""
    return ["launcher", "files", "coordinator", *(part for part in PARTS if part.partition("-")[0] == strategy)]


@cache
def source(part: str) -> dict[str, str]:
    """Each file's text, by a path that begins with `tfeks/`."""
    root = Path(__file__).parents[2]
    files = sorted(file for pattern in PARTS[part] for file in root.glob(f"tfeks/{pattern}"))
    return {file.relative_to(root).as_posix(): file.read_text(encoding="utf-8") for file in files}
