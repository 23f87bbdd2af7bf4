"""The working folders of this container's tasks: filled with the code, made ready for each attempt, and put away."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from .. import layout
from ..launch import Launch, mounted
from ..outcomes import Fatal
from ..output import tail_text
from ..volume import work
from ..volume.work import WorkFolder
from . import archives, temporary

SHIPPED_NS = 1_577_836_800 * 10**9  # the time of every shipped file, so that any change to one shows
_LOGINS = (".netrc", ".git-credentials")
_THREADS = 16  # EFS takes milliseconds for each file, but many can wait at once


class Folders:
    """`stage` is the local folder that stands for a task's home. It has the code, and what `setup` has made."""

    def __init__(self, spec: Launch, stage: Path, *, own_home: bool, has_code: bool) -> None:
        self._spec, self._stage, self._own_home, self._has_code = spec, stage, own_home, has_code
        self._tasks = list(dict.fromkeys(map(spec.folder_owner, spec.tasks)))
        self._sharing = list(dict.fromkeys(map(spec.folder_owner, spec.group))) * spec.strategy.shares_files
        self._tmp_is_new = False
        self._keeping = threading.Lock()

    def of(self, task: str) -> WorkFolder:
        return WorkFolder(Path(os.path.realpath(self._spec.data_dir), "runs", self._spec.id), task)

    def directory(self, task: str) -> Path | None:
        """None: the image's own working directory."""
        return self.of(self._spec.folder_owner(task)).root / work.CODE if self._has_code else None

    def variables(self, task: str) -> dict[str, str]:
        root = self.of(owner := self._spec.folder_owner(task)).root
        found = {"TFEKS_WORK_DIR": str(root)} | ({"HOME": str(root / work.HOME)} if self._own_home else {})
        if directory := self.directory(task):
            found["PWD"] = str(directory)
        if self._sharing[1:]:
            found["TFEKS_SHARES_WITH"] = ",".join("." if each == owner else each for each in self._sharing)
            found["TFEKS_SHIPPED"] = f"{SHIPPED_NS}:{self._stage}"
        return found

    def open(self) -> None:
        """Before the launcher reports to the coordinator, so no task starts while another's files are on the move."""
        for task in self._tasks:
            folder = self.of(task)
            folder.take_back()
            with folder.lock():
                if not folder.read_note():
                    self._fill(task, folder)
            self._link_caches(folder.root / work.HOME)
        if self._spec.container == "worker" and not self._spec.strategy.distributes_script:
            temporary.restore(self.of(self._tasks[0]).root / work.TMP, self._spec.scratch_dir.parent)

    def _fill(self, task: str, folder: WorkFolder) -> None:
        place = "" if task == ("chief-0" if self._spec.has_chief else "worker-0") else task
        shutil.rmtree(folder.root, ignore_errors=True)  # a launcher was killed at this
        given = self._ship(folder.root)
        if not self._spec.strategy.distributes_script:
            given |= _inherit(folder.run_dir / work.OUTPUTS / place, folder.root)
        folder.write_note({"place": place, "given": given, "moved": []})

    def _ship(self, root: Path) -> dict[str, list[int]]:
        """Copies each of the stage's entries that `root` lacks. Returns the sizes and times of all."""
        listing = {name: state for name, state in archives.listing(self._stage).items() if not _stays_local(name)}
        (root / work.CODE).mkdir(parents=True, exist_ok=True)
        missing = [name for name in listing if not os.path.lexists(root / work.HOME / name)]

        def ship(name: str) -> None:
            _copy(self._stage / name, root / work.HOME / name)
            os.utime(root / work.HOME / name, ns=(SHIPPED_NS, SHIPPED_NS), follow_symlinks=False)

        if missing[_THREADS:]:
            from concurrent.futures import ThreadPoolExecutor  # slow to import

            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(ship, missing))
        else:
            list(map(ship, missing))
        return {f"{work.HOME}/{name}": [size, SHIPPED_NS] for name, (size, _) in listing.items()}

    def _link_caches(self, home: Path) -> None:
        if not self._own_home:
            return
        for name in work.HOME_CACHES:
            (self._stage / name).mkdir(exist_ok=True)
        for name in {*_LOGINS, *filter(_stays_local, os.listdir(self._stage))}:
            if (home / name).is_symlink():
                (home / name).unlink()
            if not (home / name).exists():
                (home / name).symlink_to(self._stage / name)

    def begin_attempt(self, *, first: bool) -> None:
        """While no task of the run is running."""
        for task in self._tasks:
            folder = self.of(task)
            folder.take_back()
            if self._spec.strategy.distributes_script:
                # tfeks does the resuming, and the script runs from the top as if for the first time.
                folder.set_aside(str(folder.read_note().get("attempt", 0)))
                self._ship(folder.root)
            elif self._sharing[1:] and not first:
                self._borrow(task)

    def note_start(self, task: str, attempt: int) -> None:
        self._tmp_is_new = self._spec.container == "worker"
        if self._spec.strategy.distributes_script:
            with (folder := self.of(task)).lock():
                folder.write_note(folder.read_note() | {"attempt": attempt})

    def _borrow(self, task: str) -> None:
        """Python finds the others' files when it looks for them. Other programs find those that are there now."""
        script = mounted(layout.LAUNCHER) / "tfeks/agent/hooks/tfeks_sharing.py"
        done = subprocess.run(
            [sys.executable, "-I", script], env=os.environ | self.variables(task), capture_output=True
        )
        if done.returncode < 0:
            return self._borrow(task)  # someone killed it
        if done.returncode:
            raise Fatal(f"cannot show {task} the other tasks' files", tail_text(done.stderr))

    def keep_temporary_files(self) -> None:
        with self._keeping:
            if self._tmp_is_new:
                temporary.keep(self._spec.scratch_dir.parent, self.of(self._tasks[0]).root / work.TMP)
                self._tmp_is_new = False

    def put_away(self, tasks: Iterable[str]) -> None:
        """Once these tasks have ended."""
        for task in dict.fromkeys(map(self._spec.folder_owner, tasks)):
            self.of(task).put_away()


def _inherit(outputs: Path, root: Path) -> dict[str, list[int]]:
    """A run of an earlier release has only its outputs/. They stay there unless the script changes its copies."""
    given = {}
    for name, (size, _) in sorted(archives.listing(outputs).items()):
        if not work.OF_OTHERS.fullmatch(name.partition("/")[0]):
            _copy(outputs / name, copy := root / work.CODE / name)
            given[f"{work.CODE}/{name}"] = [size, copy.lstat().st_mtime_ns]
    return given


def _stays_local(name: str) -> bool:
    top = name.partition("/")[0]
    return top.startswith(".") or top in work.HOME_CACHES


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
