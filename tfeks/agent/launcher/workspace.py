"""What must be in place before a script starts: its code, its packages, its checkpoints and what `setup` makes."""

from __future__ import annotations

import io
import os
import shutil
import sys
import tarfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .. import layout, record
from ..children import Child
from ..launch import Launch, mounted
from ..outcomes import Fatal
from ..output import Output, say
from ..storage import locked, replace_file
from ..variables import NO_PIPEFAIL, expand, with_pipefail
from ..volume import work
from . import data, efa, once, packages, staging
from .folders import Folders
from .recorder import Recorder

_MIRRORED = 2000


class Workspace(NamedTuple):
    folders: Folders
    environment: dict[str, str]


def prepare(spec: Launch, recorder: Recorder) -> Workspace:
    """On the local disk first, with the scratch folder as the home. The tasks' folders are then filled from that."""
    shutil.rmtree(spec.scratch_dir, ignore_errors=True)  # a restarted container finds its old one
    for folder in (spec.scratch_dir, Path(os.environ["TFEKS_SCRATCH_DIR"])):
        folder.mkdir(parents=True, exist_ok=True)
    if spec.efa:
        efa.require_locked_memory()
    if spec.container == "worker":
        _bring_data(spec, recorder)
    code, environment = _unpack_code(spec) if spec.settings["code"] else _mirror_image(spec), _environment(spec)
    if spec.settings["resumeFrom"]:
        with locked(spec.private_dir / "prepare.lock"):
            _copy_checkpoints(spec)
    installed = packages.Packages(spec, recorder, dict(environment), code if spec.settings["code"] else None)
    _prepend(environment, installed.install())
    _prepend(environment, {"PYTHONPATH": str(mounted(layout.LAUNCHER) / "tfeks/agent/hooks")})
    if spec.settings.get("setup"):
        setup = partial(_run_setup, spec, recorder, environment, code)
        once.archived(spec, recorder, spec.private_dir / "setup.tar", setup)
    if spec.reduces_gradients:
        _check_keras(spec, environment)
    folders = Folders(
        spec, _stage(spec), own_home=environment.get("HOME") == str(spec.scratch_dir), has_code=bool(code)
    )
    folders.open()
    if code and (directory := folders.directory(spec.tasks[0])):
        code.unlink()  # what was built there leads to the working folder from now on
        code.symlink_to(directory)
        installed.repoint(code, directory)
    return Workspace(folders, environment)


def _bring_data(spec: Launch, recorder: Recorder) -> None:
    pulse = staging.Pulse(spec)
    listings = data.pin(spec, recorder, _archive(), pulse)
    if listings and not spec.local_ports:  # there it is on the local disk already
        staging.stage(spec, listings, pulse)


def _mirror_image(spec: Launch) -> Path | None:
    """Stands for the image's working directory, if that is read-only, so that relative paths can be written.

    Its files are links. So are the folders beyond the first `_MIRRORED` entries, and those at the top of `/`.
    """
    if spec.local_ports or os.access(image := Path.cwd(), os.W_OK) or not os.access(image, os.R_OK):
        return None
    for entry in image.parent.glob("[!.]*"):  # for paths that begin with `..`
        if entry.name not in ("code", "shipped", *packages.FOLDERS, *work.HOME_CACHES):
            (spec.scratch_dir / entry.name).symlink_to(entry)
    (mirror := spec.scratch_dir / "code").mkdir()
    folders, left = [image], _MIRRORED * (image != image.parent)
    for folder in folders:
        for entry in sorted(folder.iterdir()):
            is_plain = entry.is_dir() and not entry.is_symlink() and not os.path.ismount(entry)
            if is_plain and os.access(entry, os.R_OK | os.X_OK) and (left := left - len(os.listdir(entry))) > 0:
                (mirror / entry.relative_to(image)).mkdir()
                folders.append(entry)
            else:
                (mirror / entry.relative_to(image)).symlink_to(entry)
    return mirror


def _stage(spec: Launch) -> Path:
    """Gathers the code and what `setup` has made. Links keep the paths that were stored in those valid."""
    names = set(os.listdir(spec.scratch_dir)) - set(packages.FOLDERS)
    (stage := spec.scratch_dir / "shipped").mkdir()
    for name in names:
        (spec.scratch_dir / name).rename(stage / name)
        (spec.scratch_dir / name).symlink_to(stage / name)
    return stage


def _environment(spec: Launch) -> dict[str, str]:
    environment = {**os.environ, **expand(spec.settings["env"], spec.run_variables)}
    environment = efa.VARIABLES | environment if spec.efa else environment
    environment.setdefault("PYTHONUNBUFFERED", "1")  # buffered output would look like a stall
    # Libraries count the node's cores, and that many threads spend a container's CPU limit on waiting for each other.
    threads = environment.get("OMP_NUM_THREADS") or str(max(spec.cores // spec.processes, 1))
    # A local run of one process has no such limit, and other numbers of threads would change its rounding.
    has_the_machine = spec.local_ports and spec.workers * spec.processes == 1 and not spec.servers
    for name in () if has_the_machine else ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):  # MKL follows the first
        environment.setdefault(name, threads.partition(",")[0])
    # The pods' user has no passwd entry and the image is read-only, but libraries expect a name and a home.
    environment.setdefault("USER", "tfeks")
    if "HOME" not in spec.settings["env"] and not os.access(environment.get("HOME", ""), os.W_OK):
        environment["HOME"] = str(spec.scratch_dir)
    return environment


def _prepend(environment: dict[str, str], paths: dict[str, str]) -> None:
    for name, path in paths.items():
        environment[name] = os.pathsep.join(filter(None, [path, environment.get(name)]))


def _archive() -> bytes:
    return b"".join(chunk.read_bytes() for chunk in sorted(mounted(layout.CODE).glob("[0-9]*")))


def store_code(spec: Launch) -> None:
    """For `retry` and `diff`. It is called again at the end, as the script may have deleted the file."""
    if spec.settings["code"] and "worker-0" in spec.tasks and not (spec.run_dir / record.SOURCE).exists():
        replace_file(spec.run_dir / record.SOURCE, _archive())


def _unpack_code(spec: Launch) -> Path:
    with tarfile.open(fileobj=io.BytesIO(_archive())) as files:
        # Its links were checked when it was packed. Older Pythons have no filters, and newer ones want one.
        files.extraction_filter = lambda member, _: member
        for member in files:
            member.uid, member.gid, member.mtime = os.getuid(), os.getgid(), time.time()
            files.extract(member, spec.scratch_dir / "code")
    return spec.scratch_dir / "code"


def _run_setup(spec: Launch, recorder: Recorder, environment: dict[str, str], code: Path | None) -> None:
    output = Output("setup", spec.run_dir, spec.secret_values)
    command = with_pipefail(["sh", "-ec", spec.settings["setup"]], environment.get("PATH"))
    if command is None:
        raise Fatal(f"training.setup {NO_PIPEFAIL}")
    child = Child(command, environment, code)
    child.kill_after(max(spec.time_limit - recorder.age(), 1))
    status = child.wait_and_copy(partial(output.copy, heading="training.setup"))
    if status:
        cause = "was killed, for lack of memory or at timeouts.total" if status < 0 else f"exited with status {status}"
        raise Fatal(f"training.setup {cause}", output.tail)


def _check_keras(spec: Launch, environment: dict[str, str]) -> None:
    if environment.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true"):
        return
    python = shutil.which(spec.interpreter, path=environment.get("PATH")) or sys.executable
    version = packages.versions_of([python], environment).get("keras", "")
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
