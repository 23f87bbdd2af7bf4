"""A task's working folder on the volume, and the way of its new files to the run's outputs/.

While a run goes on, the folder is outside the run directory, which a script may empty. When the task's launcher ends,
what the script made is renamed into outputs/, and the next launcher renames it back. Nothing is copied.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ..record import private_dir
from ..storage import locked, replace_file, retried

HOME, CODE, TMP = "home", "home/code", "tmp"  # within a task's folder
OUTPUTS, OUTSIDE, ATTEMPTS = "outputs", "_outside", "attempts"
# Downloads and logins. In a pod's home they are links to the local disk.
HOME_CACHES = (
    *(".cache", ".config", ".local", ".keras", ".nv", ".triton", ".cupy", ".aws", ".ssh", ".kaggle", ".huggingface"),
    *("tensorflow_datasets", "nltk_data", "scikit_learn_data"),
)
OF_OTHERS = re.compile(rf"(ps|worker)-\d+|{OUTSIDE}")  # names at the top of outputs/ that are not the lead's


class WorkFolder:
    """Its note has `place`, its folder within outputs/; `given`, the size and time of each file that tfeks put there;
    and `moved`, the entries that are in outputs/ for now.
    """

    def __init__(self, run_dir: Path, task: str) -> None:
        self.run_dir, self.root = run_dir, private_dir(run_dir) / "work" / task
        self._note = self.root.with_suffix(".json")
        self._borrowed = re.compile(rf"/{re.escape(run_dir.name)}/work/(?!{task}/)")

    @classmethod
    def all_of(cls, run_dir: Path) -> list[WorkFolder]:
        return [cls(run_dir, note.stem) for note in sorted((private_dir(run_dir) / "work").glob("[a-z]*.json"))]

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.root.with_suffix(".lock"))

    def read_note(self) -> dict[str, Any]:
        """Empty until the folder has been filled."""
        with suppress(FileNotFoundError):
            return dict(json.loads(retried(self._note.read_bytes)))
        return {}

    def write_note(self, note: dict[str, Any]) -> None:
        replace_file(self._note, json.dumps(note).encode())

    def new_entries(self) -> dict[str, Path]:
        """What is still in the folder of the script's making, by the path that it would have in outputs/."""
        note = self.read_note()
        return {target_of(name, note["place"]): self.root / name for name in self._scan(note, "", [])} if note else {}

    def put_away(self) -> None:
        """Each entry leaves a link behind, so that paths which the script has stored still lead to it."""
        with self.lock():
            note, links = self.read_note(), list[str]()
            if not note or not (names := self._scan(note, "", links)):
                return
            leads_to = {name: os.path.realpath(self.root / name) for name in links}
            self.write_note(note | {"moved": sorted({*note["moved"], *names})})
            for name in names:
                target = self._output(note, name)
                self._make_room(target)
                move(self.root / name, target)
                (self.root / name).symlink_to(self._link_to_output(note, name))
            for name, place in leads_to.items():  # as a relative link to a file of the source
                if not (link := self._output(note, name)).exists() and os.path.exists(place):
                    link.unlink()
                    link.symlink_to(place)

    def take_back(self) -> None:
        """Undoes `put_away`, also one that was cut short."""
        with self.lock():
            note = self.read_note()
            for name in note.get("moved", ()):
                path, target = self.root / name, self._output(note, name)
                if path.is_symlink() and os.readlink(path) == self._link_to_output(note, name):
                    path.unlink()
                if not os.path.lexists(path) and os.path.lexists(target):
                    move(target, path)
                    remove_empty(target.parent, self.run_dir)
            if note.get("moved"):
                self.write_note(note | {"moved": []})

    def set_aside(self, attempt: str, *, forget: bool = False) -> None:
        """Moves the new entries to attempts/. With `forget`, the folder is filled anew."""
        with self.lock():
            for name, path in self.new_entries().items():
                move(path, self.run_dir / ATTEMPTS / attempt / name)
            if forget:
                self._note.unlink()

    def _output(self, note: dict[str, Any], name: str) -> Path:
        return self.run_dir / OUTPUTS / target_of(name, note["place"])

    def _link_to_output(self, note: dict[str, Any], name: str) -> str:
        return os.path.relpath(self._output(note, name), (self.root / name).parent)

    def _make_room(self, target: Path) -> None:
        """An earlier release, or the script itself, may have put something there."""
        outputs = self.run_dir / OUTPUTS
        for path in (*reversed(target.parents), target):
            if outputs in path.parents and os.path.lexists(path) and (path == target or not path.is_dir()):
                aside = self.run_dir / ATTEMPTS / "replaced" / path.relative_to(outputs)
                while os.path.lexists(aside):
                    aside = aside.with_name(f"{aside.name}~")
                move(path, aside)

    def _scan(self, note: dict[str, Any], folder: str, links: list[str]) -> list[str]:
        """The new entries in `folder`, or `folder` alone if all of it is new. Adds the links among them to `links`."""
        found: list[str] = []
        try:
            entries = list(os.scandir(self.root / folder))
        except FileNotFoundError:
            return found
        whole = folder not in ("", HOME, CODE, TMP) and folder not in note["given"]
        for entry in entries:
            name = f"{folder}/{entry.name}".lstrip("/")
            if self._is_not_the_scripts(note, name, entry):
                whole = False
            elif entry.is_dir(follow_symlinks=False):
                below = self._scan(note, name, links)
                whole, found = whole and below == [name], found + below
            else:
                found.append(name)
                links += [name] * entry.is_symlink()
        shared = OF_OTHERS.fullmatch(folder.removeprefix(f"{CODE}/"))
        # A folder that outputs/ already has takes the files one by one.
        return [folder] if whole and not shared and not self._output(note, folder).is_dir() else found

    def _is_not_the_scripts(self, note: dict[str, Any], name: str, entry: os.DirEntry[str]) -> bool:
        if entry.name == "__pycache__":
            return True
        with suppress(FileNotFoundError):  # a live script may have deleted it
            if entry.is_symlink():
                link = os.readlink(entry)
                in_home = name == f"{HOME}/{entry.name}" and (entry.name[0] == "." or entry.name in HOME_CACHES)
                if in_home or self._borrowed.search(link) or link == self._link_to_output(note, name):
                    return True
            if name not in note["given"] or entry.is_dir(follow_symlinks=False):
                return False
            status = entry.stat(follow_symlinks=False)
            return bool(note["given"][name] == [status.st_size, status.st_mtime_ns])
        return True


def target_of(name: str, place: str) -> str:
    """The path within outputs/ of a path within a task's folder."""
    return os.path.join(place, name[len(CODE) + 1 :] if name.startswith(f"{CODE}/") else f"{OUTSIDE}/{name}")


def move(source: Path, target: Path) -> None:
    """Another launcher may remove an empty folder on the way, and a script may have made one read-only."""
    for last in (False, False, True):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            return
        except (FileNotFoundError, PermissionError):
            if last:
                raise
            for folder in (source.parent, source):
                if folder.is_dir() and not os.access(folder, os.W_OK):
                    folder.chmod(folder.stat().st_mode | 0o200)


def remove_empty(folder: Path, top: Path) -> None:
    """`folder` and its parents below `top`, as far as they are empty."""
    with suppress(OSError):
        while folder != top:
            folder.rmdir()
            folder = folder.parent
