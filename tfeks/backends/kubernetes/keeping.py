"""Moves to the volume what only Kubernetes knows: how a Job ended, and the code of a run that never started."""

import base64
import json
from collections.abc import Mapping

from ...agent import layout, record
from ...agent.record import RunRecord
from ...agent.volume.copying import items_of
from ...agent.volume.wire import Message
from ...manifests import Manifest
from ..base import Volume
from .api import Api
from .jobs import Job
from .ledger import Ledger


def keep_endings(api: Api, volume: Volume, ledger: Ledger, jobs: Mapping[str, Job]) -> None:
    noted = {run: ending for run, ending in ledger.endings().items() if run not in jobs or jobs[run].ended}
    endings = noted | {run: job.ending for run, job in jobs.items() if job.ended and job.ending}
    for (run, ending), stored in zip(endings.items(), volume.runs(list(endings)), strict=True):
        before = RunRecord.of(stored["record"]) if stored["record"] else None
        if record.ended(before, ending) != before:
            keep(api, volume, run, ending, jobs.get(run))
    ledger.drop_endings(noted)


def keep(api: Api, volume: Volume, run: str, ending: Message, job: Job | None) -> None:
    if job:
        origin = next((each["data"][layout.ORIGIN_FILE] for each in _mounted(api, job, layout.ORIGIN)), "{}")
        ending = json.loads(origin) | ending
        if not volume.kind(path := f"runs/{run}/{record.SOURCE}"):
            chunks = {key: text for each in _mounted(api, job, layout.CODE) for key, text in each["binaryData"].items()}
            if archive := b"".join(base64.b64decode(chunks[key]) for key in sorted(chunks)):
                volume.write(items_of(path, archive))
    volume.note_end(run, ending)


def _mounted(api: Api, job: Job, folder: str) -> list[Manifest]:
    """Empty unless all of the folder's ConfigMaps are there."""
    volumes = job.manifest["spec"]["template"]["spec"]["volumes"]
    name = folder.rpartition("/")[2]
    sources = [source for each in volumes if each["name"] == name for source in each["projected"]["sources"]]
    found = [each for source in sources if (each := api.get(f"configmaps/{source['configMap']['name']}"))]
    return found if len(found) == len(sources) else []
