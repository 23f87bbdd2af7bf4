"""A run as the volume has it, for `retry`.

The first release's runs have no `keys` and no origin.json. They are read like any other with those left empty, so
`retry` can start one again only while it has its Job.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..agent import record
from ..agent.record import RunRecord, Sweep
from ..config import RunSpec
from ..errors import Failure
from ..manifests import Run
from ..manifests.identity import digest
from .base import Volume

Check = Callable[[dict[str, Any], dict[str, Any], bytes], RunSpec]  # of the keys, the settings and the code
_ADVICE = "Start it as you did before, with the same code."


def records(volume: Volume, ids: Sequence[str]) -> list[RunRecord]:
    return [RunRecord.of(each["record"]) for each in volume.runs(ids)]


def rebuilt(volume: Volume, ids: Sequence[str], check: Check) -> list[tuple[RunSpec, list[Run]]]:
    """The trials of a sweep have one spec, so their code is read and sent once."""
    found: dict[str, tuple[RunSpec, list[Run]]] = {}
    for run, stored in zip(ids, records(volume, ids) if ids else (), strict=True):
        settings, lacks = stored.settings, f"the folder of {run} lacks its code or its settings."
        if not stored.keys:
            raise Failure(f"{lacks} {_ADVICE}")
        if not run.endswith(digest(settings)):
            raise Failure(f"the stored settings of {run} have been changed, so they are no longer that run's.")
        shared = json.dumps([stored.keys, stored.git, settings | {"commands": None, "hyperparameters": None}])
        if shared not in found:
            archive = volume.content(f"runs/{run}/{record.SOURCE}")
            if settings.get("code") and not archive:
                raise Failure(f"{lacks} {_ADVICE}")
            spec = check(_keys(stored), settings, archive or b"")
            found[shared] = replace(spec, code=spec.code and replace(spec.code, git=stored.git)), []
        sweep = Sweep.of(stored.sweeps[-1]) if stored.sweeps and stored.trial else None
        found[shared][1].append(Run(run, stored.trial, settings, sweep))
    return list(found.values())


def _keys(stored: RunRecord) -> dict[str, Any]:
    """`successPolicy: Lead` was once stored as a default. Given as a setting, it would hide a worker's failure."""
    keys = dict(stored.keys)
    if keys.get("successPolicy") == "Lead" and not stored.lead_decides:
        del keys["successPolicy"]
    return keys
