"""What must be in place before a script starts: its code, its packages and the checkpoints it starts from."""

from __future__ import annotations

import io
import os
import shutil
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

from . import layout, packages
from .output import say
from .record import Fatal, Record, locked
from .spec import Spec, mounted


class Workspace(NamedTuple):
    directory: Path | None  # None: the image's own working directory
    environment: dict[str, str]


def prepare(spec: Spec, record: Record) -> Workspace:
    shutil.rmtree(spec.scratch_dir, ignore_errors=True)  # a restarted container finds its old one
    spec.scratch_dir.mkdir(parents=True, exist_ok=True)
    directory = _unpack(spec.scratch_dir / "code") if spec.settings["code"] else None
    environment = _environment(spec)
    if spec.settings["requirements"] or spec.settings["resumeFrom"]:
        with locked(spec.private_dir / "prepare.lock"):  # the first launcher does the work for all
            try:
                if not record.verdict():
                    _copy_checkpoints(spec)
                    environment.update(packages.install(spec, environment, directory))
            except Fatal as fatal:
                record.fail(fatal.reason, fatal.output)  # before the next launcher can try again
    return Workspace(directory, environment)


def _environment(spec: Spec) -> dict[str, str]:
    environment = dict(os.environ)
    environment.setdefault("PYTHONUNBUFFERED", "1")  # buffered output would look like a stall
    # The pods' user has no passwd entry and the image is read-only, but libraries expect a name and a home.
    environment.setdefault("USER", "tfeks")
    if "HOME" not in spec.settings["env"] and not os.access(environment.get("HOME", ""), os.W_OK):
        environment["HOME"] = str(spec.scratch_dir)
    return environment


def _unpack(directory: Path) -> Path:
    archive = b"".join(chunk.read_bytes() for chunk in sorted(mounted(layout.CODE).glob("[0-9]*")))
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        # Its links were checked when it was packed. Older Pythons have no filters, and newer ones want one.
        files.extraction_filter = lambda member, _: member
        for member in files:
            member.uid, member.gid, member.mtime = os.getuid(), os.getgid(), time.time()
            files.extract(member, directory)
    return directory


def _copy_checkpoints(spec: Spec) -> None:
    other, target = spec.settings["resumeFrom"], spec.run_dir / "checkpoints"
    if not other or target.exists():
        return
    source, partial = spec.run_dir.parent / other / "checkpoints", spec.private_dir / "checkpoints.partial"
    if not source.is_dir() or not any(source.iterdir()):
        raise Fatal(f"training.resumeFrom: run {other} has no checkpoints in {source}. `tfeks status` lists the runs")
    say(f"copying the checkpoints of {other}")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(source, partial)
    partial.rename(target)
