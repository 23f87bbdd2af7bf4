"""The one reader of run.json. The transfer pod gets this file alone, so it imports no other."""

from __future__ import annotations

import json
import stat
from pathlib import Path
from typing import Any

FORMAT = 1
_MAX_BYTES = 4 * 2**20  # a script can put anything in its place


class Unreadable(Exception):
    """The message begins with `run.json`, and has no full stop."""


def read(run_dir: Path) -> dict[str, Any]:
    """Empty if the run has never started."""
    path, advice = run_dir / "run.json", "Remove it to resume from the checkpoints"
    try:
        info = path.stat()
        plausible = stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_BYTES
        record = json.loads(path.read_bytes(), parse_constant=str) if plausible else None
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        raise Unreadable(f"run.json is damaged: it is not valid JSON. {advice}") from None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise Unreadable(f"run.json is not one that tfeks wrote. {advice}")
    if record["format"] != FORMAT:
        raise Unreadable(f"run.json has format {record['format']}, and this tfeks reads {FORMAT}. Upgrade tfeks")
    return record
