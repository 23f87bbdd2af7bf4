"""The end of a script that has trained: the last check of the weights, and `model/`."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import keras

from . import curves, ending, files, inheritance, serving, state, task
from .peers import control

_last: list[Any] = []  # the model of the latest fit, and the form of its batches
_WAIT_AFTER_ERROR = 60  # seconds


def remember(model: Any, spec: Any) -> None:
    _last[:] = [model, spec]


def finish() -> None:
    control.gather("the end of the script", timeout=_WAIT_AFTER_ERROR if ending.interrupted else None)
    if task.IS_LEAD:
        files.drop_claims()
    if _last:
        model, spec = _last
        state.require_equal(state.differing("the end of the script", model.weights), "the end of the script")
        if task.IS_LEAD:
            inheritance.finish()
            _publish(model, spec)
            curves.describe_saved(state.checksum(model))
    elif task.IS_LEAD:
        curves.describe_evaluated()


def _publish(model: Any, spec: Any) -> None:
    """Adds to `model/` what the script has not put there itself. saved_model.pb comes last, as it marks a whole one."""
    folder, staging, ours = task.RUN_DIR / "model", task.STATE_DIR / "model.partial", task.STATE_DIR / "published"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    folder.mkdir(exist_ok=True)
    for name in ours.read_text().split() if ours.exists() else ():  # an earlier attempt's
        shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink(missing_ok=True)
    with files.unmanaged():
        _save(model, staging)
        if not [*folder.glob("saved_model.pb"), *folder.glob("[0-9]*/saved_model.pb")]:
            _export(model, spec, staging)
    names = [path.name for path in staging.iterdir() if not (folder / path.name).exists()]
    ours.write_text("\n".join(names))
    for name in sorted(names, key=lambda name: name == "saved_model.pb"):
        (staging / name).rename(folder / name)
    shutil.rmtree(staging)


def _export(model: Any, spec: Any, folder: Path) -> None:
    exported = folder / "exported"
    try:
        if task.backend() == "tensorflow":
            serving.export(model, spec, exported)
        else:
            serving.convert(folder / "model.keras", exported)
    except OSError:
        raise
    except Exception as error:  # such as a GAN, which has no call()
        task.note(f"model/ has no SavedModel, because Keras cannot export this model: {_first_line(error)}")
    else:
        for path in exported.iterdir():
            path.rename(folder / path.name)
    shutil.rmtree(exported, ignore_errors=True)


def _save(model: Any, folder: Path) -> None:
    model.built = True  # it has trained, even if only its parts were ever called
    try:
        keras.saving.save_model(model, str(folder / "model.keras"))
    except OSError:
        raise
    except Exception as error:  # such as a layer without get_config()
        (folder / "model.keras").unlink(missing_ok=True)
        task.note(f"model/ has the weights but no model.keras, because Keras cannot save it: {_first_line(error)}")
        model.save_weights(str(folder / "model.weights.h5"))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
