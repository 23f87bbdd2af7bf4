"""The ConfigMap `tfeks-runs`, which outlasts the Jobs. Its keys:

RUN          the volume may have this run, which spares `submit` a look for any other
.read        which of Pulumi's Jobs there were when the volume's runs were last noted
.uploaded    data has been uploaded, so `wait` must ask the volume whether an earlier success still counts
.end.RUN     how its Job ended, until that is on the volume: see agent/ledger.py
.last.USER   the runs that this person's commands mean when they name none
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...agent.ledger import END
from ...agent.volume.wire import Message
from ...config import PlatformInfo
from ...errors import AlreadyExists, Failure
from ...manifests import Manifest, team
from ...manifests.identity import digest
from ..following import unfinished
from ..status import RunStatus
from .api import Api
from .jobs import Job

READ_AT, UPLOADED, _LAST = ".read", ".uploaded", ".last."


@dataclass(frozen=True)
class Expired:
    """A run whose Job is gone, and whose end the volume does not have yet."""

    ending: Message
    ended, tasks = True, ()

    def update(self, status: RunStatus) -> None:
        pass


class Ledger:
    def __init__(self, api: Api, platform: PlatformInfo) -> None:
        self._api, self._path = api, f"configmaps/{team.submitted_runs(platform)['metadata']['name']}"

    def read(self) -> dict[str, str]:
        return dict((self._api.get(self._path) or {}).get("data", {}))

    def endings(self) -> dict[str, Message]:
        return {key.removeprefix(END): json.loads(text) for key, text in self.read().items() if key.startswith(END)}

    def note(self, data: Mapping[str, str | None], version: str | None = None) -> Manifest:
        """Returns the ConfigMap. With `version`, raises AlreadyExists if it has changed since."""
        precondition = {"metadata": {"resourceVersion": version}} if version else {}
        found = self._api.patch(self._path, {"data": data, **precondition})
        if found is None or found["metadata"].get("deletionTimestamp"):
            cause = f"{self._path} is gone or going, as during an update"
            raise Failure(f"the stack takes no submitted runs: {cause}. Wait for that to end, or run `pulumi up`.")
        return found

    def forget(self, run: str) -> None:
        self._api.patch(self._path, {"data": {run: None, END + run: None}})

    def drop_endings(self, stored: Mapping[str, Message]) -> None:
        """Unless a later Job of the run has ended meanwhile."""
        found = self._api.get(self._path) or {"data": {}}
        noted = {run: json.loads(found.get("data", {}).get(END + run, "{}")).get("submission") for run in stored}
        if done := [run for run in stored if noted[run] == stored[run]["submission"]]:
            with suppress(AlreadyExists):  # the next command tries again
                changes = dict.fromkeys(done, "") | dict.fromkeys(END + run for run in done)
                self.note(changes, found["metadata"]["resourceVersion"])

    def note_latest(self, user: str, ids: Sequence[str], jobs: Callable[[], Mapping[str, Job]]) -> None:
        """Once `user` has submitted these. The earlier ones stay with them if any is still going on."""
        while True:
            found, now = self.note({}), jobs()
            last = json.loads(found.get("data", {}).get(key := _LAST + digest(user), "{}"))
            declared = [run for run, job in now.items() if not job.submitted]
            earlier = [run for run in last.get("runs", ()) if run not in ids]
            earlier = earlier if unfinished(earlier, now) else []
            was_joined = earlier and last["with_declared"] and last["declared"] == declared_digest(now)
            entry = {
                "runs": sorted({*ids, *earlier}),
                "declared": declared_digest(now),
                "with_declared": bool(was_joined or unfinished(declared, now)),
            }
            with suppress(AlreadyExists):
                self.note(dict.fromkeys(ids, "") | {key: json.dumps(entry)}, found["metadata"]["resourceVersion"])
                return

    def own_runs(self, jobs: Mapping[str, Job]) -> list[str]:
        """The caller's latest. Pulumi's count for someone who has submitted none, or who may deploy the stack."""
        data, declared = self.read(), [run for run, job in jobs.items() if not job.submitted]
        if len(declared) == len(jobs) and not any(key.startswith(_LAST) for key in data):
            return sorted(declared)
        user = self._api.user()
        last = json.loads(data.get(_LAST + digest(user), "{}"))
        live = unfinished([run for run, job in jobs.items() if job.owner == user], jobs)
        own = {*live, *(run for run in last.get("runs", ()) if run in data)}  # not those that were removed
        if not own:
            return sorted(declared)
        if not declared or not self._api.may("delete", "persistentvolumeclaims"):
            return sorted(own)
        if last.get("declared") != declared_digest(jobs):  # `pulumi up` came later
            return sorted({*declared, *(own if unfinished(own, jobs) else ())})
        return sorted({*own, *(declared if last["with_declared"] else ())})


def declared_digest(jobs: Mapping[str, Job]) -> str:
    return digest(sorted(job.uid for job in jobs.values() if not job.submitted))
