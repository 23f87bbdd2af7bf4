"""The latest figures of a run's metrics.jsonl."""

from __future__ import annotations

import json
import math
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

FILE = "metrics.jsonl"
MASKED = "metrics-masked.jsonl"  # in the private folder of a run that has secrets: the latest figures without them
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
    for row in _parsed(lines):
        if isinstance(row, dict):
            if "fit" in row and "epoch" in row:
                if row.get("saved") or row["fit"] != of_fit.get("fit"):
                    found, of_fit = {name: value for name, value in found.items() if name not in of_fit}, {}
                of_fit.update(row)
            found.update(row)
    # Strict JSON has no NaN or Infinity.
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in found.items()
        if not isinstance(value, (dict, list))
    }


def diverged(figures: dict[str, Any]) -> str | None:
    """The name of a loss that is not finite, among the result of `latest`."""
    texts = {name: value for name, value in figures.items() if isinstance(value, str)}
    return next((name for name, value in texts.items() if _LOSS.fullmatch(name) and _NOT_FINITE.fullmatch(value)), None)


def _parsed(lines: list[bytes]) -> list[Any]:
    """Those that are JSON. One call for many lines is several times faster than a call for each."""
    try:
        return list(json.loads(b"[%b]" % b",".join(lines)))
    except (ValueError, RecursionError):  # a line was cut by the seek, or is half written
        if half := len(lines) // 2:
            return _parsed(lines[:half]) + _parsed(lines[half:])
        quoted = _AS_PYTHON_PRINTS.sub(rb'\1"\2"', lines[0])
        return _parsed([quoted]) if quoted != lines[0] else []
