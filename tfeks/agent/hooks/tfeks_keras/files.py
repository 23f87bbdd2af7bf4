"""The files that Keras writes for the script: once on the shared volume, and never half.

In a worker's own folders each worker keeps a copy, so that the script can load what it has just saved.
"""

from __future__ import annotations

import functools
import json
import os
import shutil
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

from . import serving, state, task
from .patches import wrap

recent: list[str] = []  # the paths of files saved since a checkpoint last looked
_saves: Counter[str] = Counter()
_claims: Path | None = None
_busy = False


def is_shared(path: Any) -> bool:
    roots = (task.RUN_DIR, Path(os.environ.get("TFEKS_DATA_DIR", task.RUN_DIR)))
    real = Path(path).resolve()
    return not real.is_relative_to(task.WORK_DIR) and any(real.is_relative_to(root.resolve()) for root in roots)


def _note_model(path: Path, model: Any) -> None:
    """So that outputs/ gets one file of a model that every worker has saved."""
    if task.WORKERS > 1 and (real := path.resolve()).is_relative_to(task.WORK_DIR):
        with task.WORK_DIR.with_suffix(".models").open("a") as file:
            file.write(json.dumps([str(real.relative_to(task.WORK_DIR)), state.checksum(model)]) + "\n")


def drop_claims() -> None:
    shutil.rmtree(task.STATE_DIR / "claims", ignore_errors=True)


def use_claims(attempt: str) -> None:
    global _claims
    _claims = task.STATE_DIR / "claims" / attempt


def install() -> None:
    wrap(keras.Model, "export", _export)
    for name in ("save", "save_weights", "export"):
        setattr(keras.Model, name, _careful(getattr(keras.Model, name)))
    keras.saving.save_model = keras.models.save_model = _careful(keras.saving.save_model)


def _export(export: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
    with serving.portable(model):
        return export(model, *arguments, **options)


@contextmanager
def unmanaged() -> Iterator[None]:
    """Saves go straight to Keras."""
    global _busy
    _busy = True
    try:
        yield
    finally:
        _busy = False


def _careful(save: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save)
    def wrapper(model: Any, filepath: Any, *arguments: Any, **options: Any) -> Any:
        is_local = isinstance(filepath, (str, os.PathLike)) and "://" not in str(filepath)
        if _busy or not is_local or not task.is_worker():
            return save(model, filepath, *arguments, **options)
        path = Path(filepath)

        def write() -> None:
            one_file = path.suffix in (".keras", ".h5") and path.parent.is_dir() and not path.is_dir()
            if not one_file or arguments or options.get("overwrite") is False or options.get("zipped") is False:
                save(model, filepath, *arguments, **options)
                return
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
                save(model, os.path.join(folder, path.name), **options)
                for made in Path(folder).iterdir():
                    made.replace(path.parent / made.name)

        with unmanaged():
            if is_shared(path):
                _once(path, write)
            else:
                write()
                recent.append(str(filepath))
                _note_model(path, model)
        return None

    return wrapper


def _once(path: Path, write: Callable[[], None]) -> None:
    """The first worker to get here writes, and the others wait for it. A worker that saves alone waits for no one."""
    if task.WORKERS == 1 or _claims is None:
        write()
        return
    name = str(path.resolve())
    _saves[name] += 1
    claim = _claims / f"{zlib.crc32(os.fsencode(name)):08x}-{_saves[name]}"
    _claims.mkdir(parents=True, exist_ok=True)
    try:
        file = claim.open("x")
    except FileExistsError:
        while not (outcome := claim.read_text()):
            time.sleep(0.05)
        if outcome != "written":
            write()  # so that the script gets the same error here
        return
    outcome = "failed"
    try:
        write()
        outcome = "written"
    finally:
        with file:
            file.write(outcome)
