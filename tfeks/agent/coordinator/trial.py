"""A run's part in its sweep: what it has spent of the budget, and whether it has fallen behind."""

from __future__ import annotations

import bisect
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..launch import Launch
from ..launcher.accounting import TICK_SECONDS
from ..launcher.recorder import Recorder
from ..outcomes import Fatal
from ..record import Sweep
from ..storage import watched
from ..volume import metrics, sweeps
from ..volume.curves import RUNGS, Curve
from ..volume.spending import Span
from ..volume.sweeps import Entry
from . import events as e
from . import halving

_LOOK_SECONDS = 2
_NEWS = sorted({*RUNGS, *(rung + 1 for rung in RUNGS)})  # the reports after which the others have to hear of it


class Trial:
    """Does nothing outside a sweep. Of independent workers, pod 0 acts for all, and the others look at its result."""

    def __init__(self, spec: Launch, record: Recorder) -> None:
        self._spec, self._record, self._began = spec, record, time.time()
        self._sweep = Sweep.of(spec.sweep) if spec.sweep and spec.pod == 0 and spec.lead in spec.tasks else None
        self._may_be_pruned = bool(self._sweep and self._sweep.early_stop) and not record.read().to_the_end
        self._traffic_before = record.traffic_usd
        self._metric: str | None = None
        self._told: object = None
        self._look_at = 0.0
        self._ending: e.Prune | e.Fail | None = None

    @contextmanager
    def _editing(self, sweep: Sweep) -> Iterator[dict[str, Entry]]:
        with watched(), sweeps.editing(self._spec.data_dir, sweep.id) as entries:
            entries.setdefault(self._spec.id, Entry())
            yield entries

    def begin(self) -> None:
        """Before anything is installed or trained."""
        if not self._sweep:
            return
        with self._editing(self._sweep) as entries:
            own = entries[self._spec.id]
            if own.behind and own.rule != self._sweep.rule:  # it is judged again, by what the user wants now
                own.rungs, own.behind = own.rungs[:-1], ""
            own.rule, own.finished, own.lacks = self._sweep.rule, False, ""
            refusal = halving.refusal(self._sweep, entries) if self._may_be_pruned else ""
        self.note_time()
        if refusal or self._ending:
            raise Fatal(self._ending.reason if self._ending else refusal)

    def note_time(self) -> None:
        """At each of the recorder's ticks. The time up to the next is counted as spent."""
        spec, sweep = self._spec, self._sweep
        traffic = self._record.traffic_usd - self._traffic_before
        if not sweep or not (spec.usd_per_hour or traffic):
            return
        nodes = spec.nodes or 0, spec.most_nodes or 0, (spec.usd_per_hour or 0) / (spec.nodes or 1)
        span = Span(self._began, time.time() + TICK_SECONDS, *nodes, spec.idle_seconds, traffic)
        with self._editing(sweep) as entries:
            own = entries[spec.id]
            own.spans = [*(each for each in own.spans if each.began != self._began), span]
        if sweep.budget_usd and (reason := sweeps.overspent(entries, sweep.budget_usd)):
            self._ending = e.Fail(reason)

    def ending(self, curves: Mapping[str, Curve]) -> e.Prune | e.Fail | None:
        """Why it must not go on. The sweep's file is opened only when there is news for it."""
        if self._spec.sweep and self._spec.pod and time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            if (result := self._record.result()) and result.status != "succeeded":
                self._ending = e.Prune(result.reason) if result.status == "pruned" else e.Fail(result.reason)
        if self._sweep and self._sweep.early_stop and not self._ending and self._news(curves) != self._told:
            with self._editing(self._sweep) as entries:
                reason = halving.judge(self._sweep, self._spec.id, curves, entries)
            self._metric = entries[self._spec.id].metric
            self._told = self._news(curves)
            if reason and self._may_be_pruned:
                self._ending = e.Prune(reason)
        return self._ending

    def _news(self, curves: Mapping[str, Curve]) -> object:
        own = metrics.preferred([name for name, curve in curves.items() if len(curve) > 1])
        return own, bisect.bisect(_NEWS, len(curves.get(self._metric or "", ())))

    def finish(self, curves: Mapping[str, Curve]) -> list[str]:
        """It has trained to the end. Returns its warnings."""
        if not self._sweep:
            return []
        with self._editing(self._sweep) as entries:
            warning = halving.finish(self._sweep, self._spec.id, curves, entries)
        return [f"{warning}."] if warning else []
