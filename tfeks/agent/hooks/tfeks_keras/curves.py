"""Each epoch's figures, in metrics.jsonl and for TensorBoard."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import events, task

_METRICS = task.RUN_DIR / "metrics.jsonl"
_BY_WEIGHTS = task.STATE_DIR / "figures.jsonl"  # each line of that, with the checksum of the weights that it describes


def record(fit: int, epoch: int, step: int, logs: dict[str, Any], weights: int) -> None:
    figures = _figures(logs)
    line = {**_as_json(figures), "epoch": epoch, "step": step, "fit": fit}
    _append(_METRICS, line)
    _append(_BY_WEIGHTS, [weights, line])
    events.append(step, figures)


def _figures(logs: dict[str, Any]) -> dict[str, float]:
    arrays = {name: np.asarray(value) for name, value in logs.items()}
    return {name: float(each) for name, each in arrays.items() if each.ndim == 0 and each.dtype.kind in "fiu"}


def _as_json(figures: dict[str, float]) -> dict[str, Any]:
    return {name: value if math.isfinite(value) else str(value) for name, value in figures.items()}  # JSON has no NaN


def _append(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(value) + "\n")


def _lines_by_weights() -> list[Any]:
    found = []
    for text in _BY_WEIGHTS.read_bytes().splitlines() if _BY_WEIGHTS.exists() else ():
        with suppress(ValueError):  # a kill may have cut it short
            found.append(json.loads(text))
    return found


def _describing(weights: int) -> dict[str, Any]:
    """The line of the epoch that had these weights; else the last, less what was measured on other weights."""
    lines = _lines_by_weights()
    own = next((line for checksum, line in reversed(lines) if checksum == weights), None)
    last = lines[-1][1] if lines else {}
    return own or {name: value for name, value in last.items() if not name.startswith(("val_", "eval_"))}


def is_validated(weights: int) -> bool:
    return any(name.startswith("val_") for name in _describing(weights))


def record_validation(logs: dict[str, Any], weights: int) -> None:
    validated = {f"val_{name}": value for name, value in _as_json(_figures(logs)).items()}
    _append(_BY_WEIGHTS, [weights, {**_describing(weights), **validated, "saved": True}])


def record_evaluation(logs: dict[str, Any], weights: int) -> None:
    """Of the script's own `evaluate`. It joins the line of the epoch that had these weights, if one had."""
    evaluated = {f"eval_{name}": value for name, value in _as_json(_figures(logs)).items()}
    line, is_of_an_epoch = _describing(weights), any(checksum == weights for checksum, _ in _lines_by_weights())
    _append(_BY_WEIGHTS, [weights, {**line, **evaluated, **({} if is_of_an_epoch else {"saved": True})}])
    old, new = (json.dumps(each).encode() + b"\n" for each in (line, {**line, **evaluated}))
    if is_of_an_epoch and old in (lines := _lines()):
        with task.replacing(_METRICS) as file:
            file.writelines(new if each == old else each for each in lines)


def describe_evaluated() -> None:
    """For a script that has only evaluated."""
    for _, line in _lines_by_weights()[-1:]:
        _append(_METRICS, line)


def describe_saved(weights: int) -> None:
    """Ends metrics.jsonl with the figures of the model that is saved, if those are not its latest."""
    line, ours = _describing(weights), [row for row in map(_row, _lines()) if "fit" in row and "epoch" in row]
    latest = {name: value for row in ours if row["fit"] == ours[-1]["fit"] for name, value in row.items()}
    if line and line != latest:
        _append(_METRICS, {**line, "saved": True})


def forget_after(fit: int, epoch: int) -> None:
    """Drops the lines of epochs that are about to be trained again, and a line that a kill cut short."""
    lines = _lines()
    kept = [line for line in lines if line.endswith(b"\n") and not _is_after(_row(line), fit, epoch)]
    if kept != lines:
        with task.replacing(_METRICS) as file:
            file.writelines(kept)


def _is_after(row: dict[str, Any], fit: int, epoch: int) -> bool:
    return row.get("fit") == fit and isinstance(row.get("epoch"), (int, float)) and row["epoch"] > epoch


def _lines() -> list[bytes]:
    return _METRICS.read_bytes().splitlines(keepends=True) if _METRICS.exists() else []


def _row(line: bytes) -> dict[str, Any]:
    """The script may write there too."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(line))
    return {}
