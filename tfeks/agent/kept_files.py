"""Copies what tasks leave in their working folder to the run's outputs/, since that folder goes with the pod."""

from __future__ import annotations

import filecmp
import shutil
import threading
from pathlib import Path

from . import folders
from .launch import Launch
from .state import Record

MAX_BYTES, MAX_FILES = 2**30, 10_000  # for each working folder


class KeptFiles:
    def __init__(self, spec: Launch, record: Record, directory: Path | None) -> None:
        self._spec, self._record, self._directory = spec, record, directory
        self._original = folders.listing(directory) if directory else {}
        self._handled: folders.Listing = {}
        self._copying = threading.Lock()
        self._shared = spec.run_dir / "outputs"
        self._target = self._shared if "worker-0" in spec.tasks else self._shared / spec.tasks[0]

    def copy(self) -> None:
        """Small files first. What does not fit, or cannot be copied, is named in a warning and in a file."""
        if not self._directory:
            return
        with self._copying:
            made = folders.changes(self._directory, self._original)
            names = [name for name, state in made.items() if state != (0, 0) and "__pycache__" not in name]
            total, left_out = 0, []
            for count, name in enumerate(sorted(names, key=made.__getitem__)):
                total += made[name][0]
                if self._handled.get(name) == made[name]:
                    continue
                self._handled[name] = made[name]
                try:
                    if self._is_duplicate(self._directory / name, name):
                        continue
                    if total > MAX_BYTES or count >= MAX_FILES:
                        left_out.append(f"{name} ({made[name][0]:,} bytes)")
                    else:
                        self._copy(self._directory / name, self._target / name)
                except OSError as error:
                    left_out.append(f"{name} ({error.strerror})")
            if left_out:
                self._report(left_out[::-1])

    def _is_duplicate(self, path: Path, name: str) -> bool:
        """Of a file that the lead's folder had."""
        theirs = self._shared / name
        if self._target == self._shared or not theirs.is_file():
            return False
        return self._spec.strategy.mirrors_lead or filecmp.cmp(path, theirs, shallow=False)

    def _copy(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(".tfeks-partial-output")
        partial.unlink(missing_ok=True)
        shutil.copy(source, partial, follow_symlinks=False)
        partial.replace(target)

    def _report(self, left_out: list[str]) -> None:
        task, more = self._spec.tasks[0], ""
        if left_out[5:]:
            more = f" and {len(left_out) - 5} more, listed in logs/{task}.left-out.txt"
            (self._spec.run_dir / f"logs/{task}.left-out.txt").write_text("\n".join(left_out), errors="replace")
        self._record.warn(
            f"Files in the working folder of {task} were not kept: {', '.join(left_out[:5])}{more}. outputs/ takes "
            f"{MAX_BYTES >> 30} GiB and {MAX_FILES:,} files from a task. Write larger results under $TFEKS_RUN_DIR."
        )
