"""The file in which the trials of a sweep tell each other how they fare. There is no other controller."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..storage import locked, replace_file, retried
from . import spending

FOLDER = "sweeps"  # in .tfeks, beside the runs' own folders
FORMAT = 1


class Damaged(OSError):
    pass


@dataclass
class Entry:
    """A trial's. halving.py explains the rungs."""

    metric: str | None = None
    reports: int = 0  # of the metric, at least
    rungs: list[float] = field(default_factory=list)  # its first value at each
    behind: str = ""  # how, if it has lost at its last rung
    rule: str = ""  # of the sweep, at that time
    finished: bool = False
    lacks: str = ""  # what to do, if it has finished without the metric
    spans: list[spending.Span] = field(default_factory=list)


def path_of(sweep: str) -> str:
    """Relative to the volume."""
    return f".tfeks/{FOLDER}/{Path(sweep).name}.json"


def parse(content: bytes | None, path: object) -> dict[str, Entry]:
    """By run id."""
    if content is None:
        return {}
    try:
        data = json.loads(content)
        if data["format"] != FORMAT:
            raise ValueError
        return {
            run: Entry(**each | {"spans": [spending.Span(*span) for span in each["spans"]]})
            for run, each in data["trials"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        advice = "Upgrade tfeks, or remove the file, so that the sweep forgets its scores and its spending"
        raise Damaged(0, f"it is damaged, or from a later release. {advice}", str(path)) from None


def overspent(entries: dict[str, Entry], budget_usd: float) -> str:
    """Why no trial may go on, if that is so."""
    if (spent := spending.usd({run: entry.spans for run, entry in entries.items()})) < budget_usd:
        return ""
    cause = f"the sweep has used its budgetUsd of {budget_usd:g}: with its nodes' idle time, it may cost ${spent:.2f}"
    return f"{cause}. Raise that to go on"


@contextmanager
def editing(data: Path, sweep: str) -> Iterator[dict[str, Entry]]:
    """One trial at a time, so that each decision sees all earlier ones."""
    path = data / path_of(sweep)
    with locked(path.with_suffix(".lock")):
        before = retried(path.read_bytes) if path.exists() else None
        entries = parse(before, path)
        yield entries
        after = json.dumps({"format": FORMAT, "trials": {run: asdict(each) for run, each in entries.items()}}).encode()
        if not entries:
            path.unlink(missing_ok=True)
        elif after != before:
            replace_file(path, after)
