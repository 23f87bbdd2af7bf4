"""Keeps what a script saves to /tmp. That has to stay on the pod's own disk, for sockets and for compilers."""

from __future__ import annotations

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from . import archives

_NOT_RESULTS = re.compile(
    r"\..*|tfeks-(scratch|worker|parameter-server)(\.message)?|tfhub_modules"
    r"|(torchinductor|torchelastic|hsperfdata)_.*|(pymp|pip|torch-shm-dir|wandb)-.*|(ompi|prte|pmix)[._].*"
)
_GENERATED_CODE = re.compile(r"__pycache__|__autograph_generated_file|_remote_module_non_scriptable")


def keep(tmp: Path, saved: Path) -> None:
    """Each entry of `tmp` replaces its earlier copy whole, or not at all."""
    names = {name for name in os.listdir(tmp) if not _NOT_RESULTS.fullmatch(name) and not os.path.ismount(tmp / name)}
    partial = saved.parent.with_suffix(".partial")
    for name in sorted(names | set(os.listdir(saved) if saved.exists() else ())):
        files = _files(tmp, name) if name in names else {}
        if files == _files(saved, name):
            continue
        shutil.rmtree(partial, ignore_errors=True)
        _copy(tmp, partial / "new", files)
        saved.mkdir(exist_ok=True)
        partial.mkdir(exist_ok=True)
        for source, target in ((saved / name, partial / "old"), (partial / "new" / name, saved / name)):
            if os.path.lexists(source):
                source.rename(target)
    shutil.rmtree(partial, ignore_errors=True)


def restore(saved: Path, tmp: Path) -> None:
    """A container that was restarted in its pod has newer ones."""
    for name in set(os.listdir(saved) if saved.exists() else ()) - set(os.listdir(tmp)):
        _copy(saved, tmp, _files(saved, name))


def _files(root: Path, name: str) -> archives.Listing:
    """The regular files at or below `name`."""
    found = {}
    below = [f"{name}/{path}" for path in archives.listing(root / name)] if not (root / name).is_symlink() else []
    for path in (name, *below):
        with suppress(FileNotFoundError):  # a parameter server may still be using /tmp
            if stat.S_ISREG((status := (root / path).lstat()).st_mode) and not _GENERATED_CODE.search(path):
                found[path] = status.st_size, status.st_mtime_ns
    return found


def _copy(source: Path, target: Path, names: archives.Listing) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(source / name, target / name)
