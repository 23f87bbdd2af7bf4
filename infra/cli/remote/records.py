"""Reads what runs leave on a volume. A script can write anything there, so nothing is taken on trust."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any

from .wire import BLOCK, Message

FORMAT = 1
MISSING = "it has no run.json."
_RECORD_BYTES = 2**20
_METRICS_BYTES = 256 * 1024


def run_ids(data: Path) -> list[str]:
    try:
        return sorted(entry.name for entry in os.scandir(data / "runs") if entry.is_dir() and entry.name[0] != ".")
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_run(data: Path, run: str) -> Message:
    """`record` is run.json, or is empty, and then `problem` says why."""
    folder = data / "runs" / run
    record, problem = _record(folder / "run.json")
    return {"id": run, "record": record, "problem": problem, "metrics": _metrics(folder / "metrics.jsonl")}


def _record(path: Path) -> tuple[Message, str | None]:
    try:
        if not path.is_file():
            return {}, MISSING
        with path.open("rb") as file:
            record = json.loads(file.read(_RECORD_BYTES), parse_constant=str)
    except OSError as error:
        return {}, f"its run.json cannot be read: {error.strerror}."
    except (ValueError, RecursionError):
        return {}, "its run.json is not valid JSON."
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        return {}, "its run.json is not one that tfeks wrote."
    if record["format"] != FORMAT:
        return {}, f"its run.json has format {record['format']}, and this tfeks reads {FORMAT}. Upgrade tfeks."
    return record, None


def _metrics(path: Path) -> Message:
    """The last value of each name near the file's end, since training and evaluation may take turns."""
    try:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _METRICS_BYTES, 0))
            lines = file.read(_METRICS_BYTES).splitlines()
    except OSError:
        return {}
    latest: Message = {}
    for line in lines:
        try:
            values = json.loads(line)
        except (ValueError, RecursionError):  # torn by the seek, or still being written
            continue
        if isinstance(values, dict):
            latest.update(
                (name, _plain(value)) for name, value in values.items() if not isinstance(value, (dict, list))
            )
    return latest


def _plain(value: Any) -> Any:
    """JSON proper has no NaN or Infinity."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def tasks(data: Path, run: str) -> list[str]:
    return sorted(path.stem for path in (data / "runs" / run / "logs").glob("*.log") if path.is_file())


def read_log(data: Path, run: str, task: str, offset: int) -> bytes:
    # Opened anew each time: only then does NFS show what another node has appended.
    try:
        with (data / "runs" / run / "logs" / f"{task}.log").open("rb") as file:
            file.seek(offset)
            return file.read(4 * BLOCK)
    except FileNotFoundError:
        return b""
