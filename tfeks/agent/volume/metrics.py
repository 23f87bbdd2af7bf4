"""The latest figures of a run, and what their names say."""

from __future__ import annotations

import json
import math
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

FILE = "metrics.jsonl"
MASKED = "metrics-masked.jsonl"  # in the private folder of a run that has secrets: the latest figures without them
SUMMARY = "summary.json"  # there too: the progress, and the figures and curves of its TensorBoard files
POSITIONS = ("step", "epoch", "fit", "global_step", "train/epoch")
# What ranks trials, best first, as the words of a name: val_acc, eval/accuracy and Loss/train are all found.
_PREFERRED = (
    *("acc val", "acc eval", "acc", "loss val", "loss eval", "acc test", "loss test"),
    *("acc train", "loss", "loss train"),
)
_SYNONYMS = {"accuracy": "acc", "valid": "val", "validation": "val", "dev": "val", "training": "train", "epoch": ""}
_LOWER_IS_BETTER = re.compile(r"loss|error|perplexity|(?<![a-z])(r?mse|mae|mape|wer|err)(?![a-z])", re.IGNORECASE)
_TAIL_BYTES = 256 * 1024
_LOSS = re.compile(r"(?!.*(?<![a-z])(best|min|max)(?![a-z]))(loss[/.].*|(.*[^a-z])?loss)", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf(inity)?)", re.IGNORECASE)
_AS_PYTHON_PRINTS = re.compile(rb"(:\s*)(-?(?:nan|inf))(?=\s*[,}])")


def latest(path: str | Path) -> dict[str, Any]:
    """The last value of each name near the file's end, since training and evaluation may take turns."""
    lines: list[bytes] = []
    with suppress(OSError):
        if stat.S_ISREG((info := os.stat(path)).st_mode):
            with open(path, "rb", buffering=0) as file:
                file.seek(max(info.st_size - _TAIL_BYTES, 0))
                lines = file.read(min(info.st_size, _TAIL_BYTES)).splitlines()
    found: dict[str, Any] = {}
    of_fit: dict[str, Any] = {}  # what `strategy: keras` has written about its present model
    for row in parsed(lines):
        if isinstance(row, dict):
            if "fit" in row and "epoch" in row:
                if row.get("saved") or row["fit"] != of_fit.get("fit"):
                    found, of_fit = {name: value for name, value in found.items() if name not in of_fit}, {}
                of_fit.update(row)
            found.update(row)
    return {name: as_json(value) for name, value in found.items() if not isinstance(value, (dict, list))}


def summary(private_dir: str | Path) -> dict[str, dict[str, Any]]:
    with suppress(OSError, ValueError, AttributeError, RecursionError), open(f"{private_dir}/{SUMMARY}", "rb") as file:
        return {key: each for key, each in json.load(file, parse_constant=str).items() if isinstance(each, dict)}
    return {}


def as_json(value: Any) -> Any:
    """Strict JSON has no NaN or Infinity."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def number(value: Any) -> float | None:
    """Undoes `as_json`."""
    is_number = (
        is_finite(value) or isinstance(value, float) or (isinstance(value, str) and _NOT_FINITE.fullmatch(value))
    )
    return float(value) if is_number else None


def is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


@lru_cache(4096)
def _words(name: str) -> str:
    return " ".join(sorted(filter(None, (_SYNONYMS.get(word, word) for word in re.split(r"[\W_]", name.lower())))))


def by_interest(names: Iterable[str]) -> list[str]:
    """Accuracies and losses first, and without those that only count the steps."""
    order = {words: place for place, words in enumerate(_PREFERRED)}
    return sorted(set(names) - set(POSITIONS), key=lambda name: (order.get(_words(name), len(order)), name))


def preferred(names: Iterable[str]) -> str | None:
    """The metric that ranks trials if the user names none."""
    return next((name for name in by_interest(names)[:1] if _words(name) in _PREFERRED), None)


def is_held_out(name: str) -> bool:
    return not {"val", "eval", "test"}.isdisjoint(_words(name).split())


def lower_is_better(name: str, mode: str | None) -> bool:
    return mode == "min" if mode else bool(_LOWER_IS_BETTER.search(name))


def diverged(figures: dict[str, Any]) -> str | None:
    """The name of a loss that is not finite, among the result of `latest`."""
    texts = {name: value for name, value in figures.items() if isinstance(value, str)}
    return next((name for name, value in texts.items() if _LOSS.fullmatch(name) and _NOT_FINITE.fullmatch(value)), None)


def parsed(lines: list[bytes]) -> list[Any]:
    """Those that are JSON. One call for many lines is several times faster than a call for each."""
    try:
        return list(json.loads(b"[%b]" % b",".join(lines)))
    except (ValueError, RecursionError):  # a line was cut by the seek, or is half written
        if half := len(lines) // 2:
            return parsed(lines[:half]) + parsed(lines[half:])
        quoted = _AS_PYTHON_PRINTS.sub(rb'\1"\2"', lines[0])
        return parsed([quoted]) if quoted != lines[0] else []
