"""Starts a run over: all that it has made goes into earlier/, within its own directory."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from .. import record
from ..record import RunRecord
from ..storage import replace_file
from . import metrics
from .work import WorkFolder

EARLIER = "earlier"
_REASON = "`tfeks retry --from-scratch` moved its files to earlier/, and it has not started since"


def set_aside(run_dir: Path, old: RunRecord) -> RunRecord:
    """Returns the new record. The caller holds record.LOCK. If this is cut short, the next call completes it."""
    private = record.private_dir(run_dir)
    new = RunRecord(run_dir.name, "failed", _REASON, interrupted=True, created=record.now())
    new.submission, new.owner, new.git, new.workers = old.submission, old.owner, old.git, old.workers
    new.settings, new.trial, new.keys, new.lead_decides = old.settings, old.trial, old.keys, old.lead_decides
    new.sweeps = old.sweeps
    new.submitted, new.end_noted = old.submitted, old.submission
    new.starting_over = old.starting_over or (old.started or record.now()).replace(":", "")
    folder = run_dir / EARLIER / os.path.basename(new.starting_over)
    if not old.starting_over:
        replace_file(folder / record.FILE, json.dumps(old.as_json(), indent=2).encode())
        record.write(run_dir, new)  # from here on it is no success, and nothing resumes from its files
    for work in WorkFolder.all_of(run_dir):
        work.put_away()
    for name in set(os.listdir(run_dir)) - {EARLIER, record.FILE, record.SOURCE}:
        (run_dir / name).rename(folder / name)
    if (private / "work").exists():
        (private / "work").rename(private / f"discarded-{os.urandom(4).hex()}")
    for name in ("setup.tar", metrics.MASKED, metrics.SUMMARY):
        (private / name).unlink(missing_ok=True)
    new.starting_over = None
    record.write(run_dir, new)
    for discarded in private.glob("discarded-*"):  # only copies of the source are left in it
        shutil.rmtree(discarded, ignore_errors=True)
    return new
