"""What `tfeks status` shows: the runs that were asked for, by sweep and in their order."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ..agent.volume.wire import Message
from ..errors import Failure
from . import selection, sweeps
from .base import Backend
from .following import Active, unfinished
from .status import RunStatus, status_of
from .sweeps import Ranking, SweepStatus


class Status(NamedTuple):
    runs: list[RunStatus]  # the ranked ones first
    ranking: Ranking | None  # of the first of them
    volume_error: str | None  # why metrics and earlier runs are missing
    sweeps: list[SweepStatus]


@dataclass
class Overview:
    """It can be read again and again, and a run that had ended is then not fetched from the volume again."""

    backend: Backend
    given: str | None
    many: bool
    mine: bool
    metric: str | None
    ascending: bool | None
    _settled: dict[str, Message] = field(default_factory=dict)

    def read(self, active: Active | None = None) -> tuple[Status, Active]:
        volume = self.backend.volume(fail_fast=True)
        try:
            stored, error = volume.run_ids(), None
        except Failure as failure:  # most often for the very reason that the run's own pods wait
            stored, error = [], failure
        active = self.backend.active_runs() if active is None else active
        known, given = sorted({*active, *stored}), self.given
        matches = [] if given is None else selection.beginning_with(given, known)
        if given is not None and not self.many and (given in known or len(matches) == 1):
            runs = self._statuses([selection.resolve(given, matches)], active, error)
            return Status(runs, None, _text(error), []), active
        runs, only = self._statuses(matches or known, active, error), None
        if given is not None and not matches:
            try:
                (sweep, runs) = selection.sweep_named(given, runs)
            except Failure as unknown:
                raise error or unknown from None
            only = sweep.id
        elif given is not None and not self.many and not all(run.trial or run.sweeps for run in runs):
            selection.resolve(given, matches)  # refuses it
        runs = selection.mine(self.backend, runs) if self.mine else runs
        return self._arranged(runs, self.backend.own_runs(active), only, _text(error)), active

    def _statuses(self, ids: list[str], active: Active, error: Failure | None) -> list[RunStatus]:
        live = set(unfinished(ids, active))
        fresh = [] if error else [run for run in ids if run in live or run not in self._settled]
        stored = dict(zip(fresh, self.backend.volume(fail_fast=True).runs(fresh) if fresh else (), strict=True))
        stored = self._settled | stored
        self._settled = {run: each for run, each in stored.items() if run not in live}
        return [status_of(run, stored.get(run), active.get(run)) for run in ids]

    def _arranged(self, runs: list[RunStatus], own: Collection[str], only: str | None, error: str | None) -> Status:
        """Sets `rank`: within each sweep, or on all runs if a metric is named. `only` leaves out the other sweeps."""
        runs = sorted(runs, key=lambda run: (run.deployed, run.created or ""), reverse=True)
        groups = [each for each in sweeps.groups(runs, own) if only in (None, each.sweep.id)]
        found = [sweeps.summary(each, self.metric, self.ascending) for each in groups]
        ranking, orders = found[0].ranking if found else None, [each.trials[: each.ranked] for each in found]
        if self.metric:
            sweeps.require_metric(runs, self.metric)
            mode = next((each.sweep.mode for each in groups if each.sweep.metric == self.metric), None)
            ranking = sweeps.ranking_by(self.metric, self.ascending, mode)
            orders = [[run.id for run in sweeps.ranked(runs, ranking)]]
        by_id, places = {run.id: run for run in runs}, dict[str, int]()
        for order in orders:
            for rank, run in enumerate(order, 1):
                if run not in places:
                    places[run], by_id[run].rank = len(places), rank
        runs.sort(key=lambda run: places.get(run.id, math.inf))
        return Status(runs, ranking if any(orders[:1]) else None, error, found)


def _text(error: Failure | None) -> str | None:
    return str(error) if error else None
