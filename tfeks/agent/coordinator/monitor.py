"""Follows what the script reports, and sums up for `status` what only the pod can see."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from .. import layout
from ..launch import Launch
from ..masking import Redactor
from ..storage import replace_file
from ..volume import curves, metrics
from ..volume.curves import Curve
from . import event_files, progress
from .event_files import EventFile

_LAST_SECONDS = 10  # a script that has failed the run may still be writing
_CURVES = 12  # in the summary


class Monitor:
    def __init__(self, spec: Launch, work_dir: Path, created: float) -> None:
        self._spec, self._roots, self._created = spec, [spec.run_dir, work_dir], created
        self._mask = lru_cache(4096)(Redactor(spec.secret_values).mask)
        self._lines = curves.Lines(spec.run_dir / metrics.FILE)
        self._files: dict[Path, EventFile] = {}
        self._of_events: dict[str, Curve] = {}
        self._pace, self._progress = progress.Pace(), dict[str, Any]()
        self._began = self._search_at = self._write_at = time.monotonic()
        self._written: dict[str, Any] = {}

    @property
    def curves(self) -> dict[str, Curve]:
        return {self._mask(name): curve for name, curve in {**self._of_events, **self._lines.curves}.items()}

    def begin_attempt(self) -> None:
        self._pace, self._began = progress.Pace(), time.monotonic()
        self._search_at = self._began

    def look(self, *, last: bool = False) -> None:
        """EFS bills each request, so searches for new files and writes become rarer as the run goes on."""
        now = time.monotonic()
        if self._spec.pod:  # of independent workers, the first speaks for the run
            return
        # Under `strategy: keras` metrics.jsonl describes the model that is saved, and other figures may not.
        if (last or now >= self._search_at) and not self._spec.strategy.distributes_script:
            self._search_at = now + min(max((now - self._began) / 10, 0.5), 60)
            for path in event_files.find(self._roots, self._created):
                self._files.setdefault(path, EventFile(path))
        while self._read() and last and time.monotonic() < now + _LAST_SECONDS:
            pass
        if at := self._position():
            self._progress = {**at._asdict(), "ends": self._pace.ends(at, time.time())}
        else:
            self._progress = {}
        if last or now >= self._write_at:
            self._write_at = now + min(max((now - self._began) / 20, 1), 30)
            if (summary := self._summary()) != self._written:
                replace_file(self._spec.private_dir / metrics.SUMMARY, json.dumps(summary).encode())
                self._written = summary

    def _read(self) -> bool:
        """Whether there was anything new."""
        for file in self._files.values():
            if rows := file.new_rows():
                curves.add_rows(self._of_events, rows)
                return self._lines.read() or True  # a later file waits for this one's end
        return self._lines.read()

    def _position(self) -> progress.Position | None:
        if not self._spec.strategy.distributes_script:
            return progress.position(self._spec.settings, self.curves)
        with suppress(OSError, ValueError, TypeError):
            done, total = json.loads((self._spec.run_dir / layout.EPOCHS_FILE).read_bytes())
            return progress.Position(float(done), float(total), "epoch")
        return None

    def _summary(self) -> dict[str, Any]:
        own = {self._mask(name): curve for name, curve in self._of_events.items()}
        latest = {name: metrics.as_json(curve.points[-1].value) for name, curve in own.items()}
        wanted = (self._spec.sweep or {}).get("metric")
        drawn = sorted(metrics.by_interest(own), key=lambda name: name != wanted)[:_CURVES]
        summary = {"latest": latest, "curves": {name: own[name].as_json() for name in drawn}}
        return {key: each for key, each in {**summary, "progress": self._progress}.items() if each}
