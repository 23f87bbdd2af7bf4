"""What must be in place before a script starts: its code, its packages, its checkpoints and what `setup` makes."""

from __future__ import annotations

import io
import os
import shutil
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import folders, layout, masking, packages
from .children import Child
from .launch import Launch, mounted
from .output import Output, say
from .state import Fatal, Record
from .storage import locked
from .variables import expand


class Workspace(NamedTuple):
    directory: Path | None  # None: the image's own working directory
    environment: dict[str, str]


def prepare(spec: Launch, record: Record) -> Workspace:
    shutil.rmtree(spec.scratch_dir, ignore_errors=True)  # a restarted container finds its old one
    spec.scratch_dir.mkdir(parents=True, exist_ok=True)
    place = Workspace(_unpack_code(spec) if spec.settings["code"] else None, _environment(spec))
    for name in spec.secrets if spec.lead in spec.tasks else ():
        if 0 < len(os.environ.get(name, "").strip()) < masking.SHORTEST:
            record.warn(f"secretEnv.{name} is too short to be masked, so the logs show it if the script prints it.")
    if spec.settings["resumeFrom"]:
        with locked(spec.private_dir / "prepare.lock"):
            _copy_checkpoints(spec)
    installed = packages.Packages(spec, dict(place.environment), place.directory)
    if installed.wanted:
        _once(spec, record, installed.archive, partial(installed.build, record))
        _prepend(place.environment, installed.variables)
    if installed.wanted or spec.strategy.needs_startup_hook:
        _prepend(place.environment, {"PYTHONPATH": str(mounted(layout.LAUNCHER) / "tfeks/agent/site")})
    if spec.settings.get("setup"):
        _once(spec, record, spec.private_dir / "setup.tar", partial(_run_setup, spec, record, place))
    if spec.reduces_gradients:
        _check_keras(spec, place)
    return place


def _environment(spec: Launch) -> dict[str, str]:
    environment = {**os.environ, **expand(spec.settings["env"], spec.run_variables)}
    environment.setdefault("PYTHONUNBUFFERED", "1")  # buffered output would look like a stall
    # Libraries count the node's cores, and that many threads spend a container's CPU limit on waiting for each other.
    threads = environment.get("OMP_NUM_THREADS") or str(max(spec.cores // spec.processes, 1))
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):  # MKL and OpenBLAS follow the first
        environment.setdefault(name, threads.partition(",")[0])
    # The pods' user has no passwd entry and the image is read-only, but libraries expect a name and a home.
    environment.setdefault("USER", "tfeks")
    if "HOME" not in spec.settings["env"] and not os.access(environment.get("HOME", ""), os.W_OK):
        environment["HOME"] = str(spec.scratch_dir)
    return environment


def _prepend(environment: dict[str, str], paths: dict[str, str]) -> None:
    for name, path in paths.items():
        environment[name] = os.pathsep.join(filter(None, [path, environment.get(name)]))


def _unpack_code(spec: Launch) -> Path:
    archive = b"".join(chunk.read_bytes() for chunk in sorted(mounted(layout.CODE).glob("[0-9]*")))
    stored = spec.run_dir / "source.tar.gz"
    if "worker-0" in spec.tasks and not stored.exists():
        stored.with_name(".source.partial").write_bytes(archive)
        stored.with_name(".source.partial").replace(stored)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        # Its links were checked when it was packed. Older Pythons have no filters, and newer ones want one.
        files.extraction_filter = lambda member, _: member
        for member in files:
            member.uid, member.gid, member.mtime = os.getuid(), os.getgid(), time.time()
            files.extract(member, spec.scratch_dir / "code")
    return spec.scratch_dir / "code"


def _once(spec: Launch, record: Record, archive: Path, build: Callable[[], None]) -> None:
    """The first launcher calls `build`. The others, and later ones, unpack what it added to its scratch folder."""
    while True:
        with locked(archive.with_suffix(".lock")):
            if result := record.result():
                raise Fatal(result.reason, result.output)
            if archive.exists():
                break
            if spec.container == "worker":  # a sidecar has too little memory
                before = folders.listing(spec.scratch_dir)
                try:
                    build()
                except Fatal as fatal:
                    record.fail(fatal.reason, fatal.output)  # before the next launcher can try again
                    raise
                added = folders.changes(spec.scratch_dir, before)
                folders.pack(spec.scratch_dir, (name for name in added if not name.startswith(".cache/pip")), archive)
                return
        time.sleep(0.2)
    folders.unpack(archive, spec.scratch_dir)


def _run_setup(spec: Launch, record: Record, place: Workspace) -> None:
    output = Output("setup", spec.run_dir, spec.secret_values)
    child = Child(["sh", "-ec", spec.settings["setup"]], place.environment, place.directory)
    child.kill_after(max(spec.time_limit - record.age(), 1))
    status = child.wait_and_copy(partial(output.copy, heading="training.setup"))
    if status:
        cause = "was killed, for lack of memory or at timeouts.total" if status < 0 else f"exited with status {status}"
        raise Fatal(f"training.setup {cause}", output.tail)


def _check_keras(spec: Launch, place: Workspace) -> None:
    if place.environment.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true"):
        return
    python = shutil.which(spec.interpreter, path=place.environment.get("PATH")) or sys.executable
    version = packages.describe([python], place.environment)["versions"].get("keras", "")
    if packages.is_faulty_keras(spec, version):
        raise Fatal(
            f"Keras {version} does not combine the workers' gradients, so each would train a model of its own. "
            f"Put keras>={spec.first_sound_keras} in training.requirements, or use another image"
        )


def _copy_checkpoints(spec: Launch) -> None:
    other, target = spec.settings["resumeFrom"], spec.run_dir / "checkpoints"
    if target.exists():
        return
    source, copy = spec.run_dir.parent / other / "checkpoints", spec.private_dir / "checkpoints.partial"
    if not source.is_dir() or not any(source.iterdir()):
        raise Fatal(f"training.resumeFrom: run {other} has no checkpoints in {source}. `tfeks status` lists the runs")
    say(f"copying the checkpoints of {other}")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(source, copy)
    copy.rename(target)
