"""`resumeFrom`: what a fit takes from another run's checkpoint, and what it keeps as the script has made it."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import state, task, vocabularies
from .checkpoint import Checkpoint

_ENDED = task.CHECKPOINTS / "ended"  # names the run whose script came to its end with these checkpoints
_RATE = "learning rate"
_unchanged: list[bool] = []  # for each inherited fit that had finished, whether this script asks for the same one
_has_trained = False


def roles(model: Any, used: list[Any]) -> list[str]:
    """For each of `state.variables`: the model, a learning rate, or its optimizer's class."""
    found = {}
    for optimizer in state.optimizers(model, used):
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        found.update(dict.fromkeys(map(id, optimizer.variables), type(inner).__name__))
        found[id(getattr(inner, "_learning_rate", None))] = _RATE
    return [found.get(id(variable), "model") for variable in state.variables(model, used)]


def rates(model: Any, used: list[Any]) -> list[float]:
    return [
        float(each.numpy()) for each, role in zip(state.variables(model, used), roles(model, used)) if role == _RATE
    ]


def adapt_progress(saved: dict[str, Any], checkpoint: Checkpoint, last_epoch: int) -> None:
    """Changes `saved`, before the fit starts."""
    global _has_trained
    if not checkpoint.is_inherited:
        _has_trained = True
        return
    assert checkpoint.found
    other, is_known = checkpoint.found["run"], bool(checkpoint.found["identity"])
    _require_vocabularies(other, checkpoint.found.get("vocabularies"))
    if not checkpoint.same >= {"data", "settings"}:
        saved["batch"] = 0  # the position in an epoch means nothing any more
    if is_known and "data" not in checkpoint.same:  # nor does the best score so far
        saved["callbacks"] = {key: each for key, each in saved["callbacks"].items() if key.startswith("History-")}
    if saved["epoch"] + bool(saved["batch"]) > last_epoch:
        task.fail(
            f"resumeFrom: {other} has trained fit {checkpoint.number} for {saved['epoch']} epochs, and this script "
            f"asks for {last_epoch}, so it would train nothing. `epochs` counts from the start of {other}: raise it."
        )
    saved["finished"] &= last_epoch <= saved["last_epoch"]
    if saved["finished"] or saved["epoch"] == last_epoch:
        _unchanged.append(checkpoint.same >= {"model", "settings", "data"})


def _require_vocabularies(other: str, theirs: dict[int, str] | None) -> None:
    if theirs is None and vocabularies.adapted:
        task.fail(
            f"resumeFrom: the checkpoints of {other} do not record their vocabulary, so `adapt` may have given the "
            f"weights other words. Load {task.RUN_DIR.parent / other}/model/model.keras in the script instead."
        )
    for name in [name for digest, name in (theirs or {}).items() if digest not in vocabularies.made()][:1]:
        task.fail(
            f"resumeFrom: the layer {name} had another vocabulary in {other}, so its weights would stand for other "
            "words. Give it that vocabulary in the place of `adapt`, or start afresh without resumeFrom."
        )


def adapt_values(saved: dict[str, Any], model: Any, used: list[Any]) -> None:
    """Makes `saved["variables"]` fit this script's optimizers, if the model itself fits."""
    group, ours = state.variables(model, used), roles(model, used)
    if "roles" not in saved and not state.fits(group, saved["variables"]):
        return
    theirs = list(zip(saved.get("roles", ours), saved["variables"]))
    adapted = {id(weight) for layer in vocabularies.statistics(model) for weight in layer.weights}
    values = state.read(group)
    for role in dict.fromkeys(ours):
        places = [i for i, each in enumerate(ours) if each == role]
        given = [value for each, value in theirs if each == role]
        if role == _RATE and not np.array_equal(saved["rates"], rates(model, used)):
            task.note(f"the learning rate is the script's: {', '.join(f'{each:.6g}' for each in rates(model, used))}")
        elif state.fits([group[i] for i in places], given):
            for i, value in zip(places, given):
                values[i] = values[i] if id(group[i]) in adapted else value
        elif role == "model":
            return
        else:
            task.note(f"the checkpoint has no state for this {role} optimizer, which starts anew")
    saved["variables"] = values


def note_training() -> None:
    global _has_trained
    if task.IS_LEAD and not _has_trained:
        _ENDED.unlink(missing_ok=True)
    _has_trained = True


def finish() -> None:
    """A run may only complete the work of one that failed after its training, say in its export."""
    was_complete = _ENDED.exists() and _ENDED.read_text() != task.RUN_DIR.name
    if _unchanged and not _has_trained and (was_complete or not all(_unchanged)):
        task.fail(
            "resumeFrom: every fit had already finished in that run, so this one has trained nothing. `epochs` "
            "counts from the start of that run: raise it."
        )
    with task.replacing(_ENDED) as file:
        file.write(task.RUN_DIR.name.encode())
