"""Moves to the volume what only Kubernetes knows: how a Job ended, and the code of a run that never started."""

import base64
from collections import defaultdict
from collections.abc import Mapping

from ...agent import layout, record
from ...agent.record import RunRecord
from ...agent.volume.copying import items_of
from ...agent.volume.wire import Message
from ..base import Volume
from .api import Api
from .jobs import Job
from .ledger import Ledger


def keep_endings(api: Api, volume: Volume, ledger: Ledger, jobs: Mapping[str, Job]) -> None:
    noted = {run: ending for run, ending in ledger.endings().items() if run not in jobs or jobs[run].ended}
    endings = noted | {run: job.ending for run, job in jobs.items() if job.ended and job.ending}
    news = {}
    for (run, ending), stored in zip(endings.items(), volume.runs(list(endings)), strict=True):
        before = RunRecord.of(stored["record"]) if stored["record"] else None
        if record.ended(before, ending) != before:
            news[run] = ending
    keep(api, volume, news, jobs)
    ledger.drop_endings(noted)


def keep(api: Api, volume: Volume, endings: Mapping[str, Message], jobs: Mapping[str, Job]) -> None:
    by_code = defaultdict(list)
    for run in endings.keys() & jobs.keys():
        by_code[_code_maps(jobs[run])].append(run)
    for names, ids in by_code.items():
        if names and (lacking := list(volume.share_source(ids))) and (archive := _archive(api, names)):
            volume.write(items_of(f"runs/{lacking[0]}/{record.SOURCE}", archive))
            list(volume.share_source(ids))
    if endings:
        list(volume.note_ends({run: (jobs[run].origin if run in jobs else {}) | each for run, each in endings.items()}))


def _code_maps(job: Job) -> tuple[str, ...]:
    volumes, name = job.manifest["spec"]["template"]["spec"]["volumes"], layout.CODE.rpartition("/")[2]
    sources = [source for each in volumes if each["name"] == name for source in each["projected"]["sources"]]
    return tuple(source["configMap"]["name"] for source in sources)


def _archive(api: Api, names: tuple[str, ...]) -> bytes:
    """Empty unless all of its ConfigMaps are there."""
    found = [each for name in names if (each := api.get(f"configmaps/{name}"))]
    chunks = {key: text for each in found for key, text in each["binaryData"].items()}
    return b"".join(base64.b64decode(chunks[key]) for key in sorted(chunks)) if len(found) == len(names) else b""
