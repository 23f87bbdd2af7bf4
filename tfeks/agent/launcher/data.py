"""Holds a run to the versions of the data that it started on."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from .. import layout
from ..launch import Launch
from ..outcomes import Fatal
from ..volume import landing, mentions, versions
from ..volume.versions import Entry, Summary
from .recorder import Recorder

Listings = dict[str, list[Entry]]  # by the path that the script uses


def _source_of(spec: Launch, path: str) -> Path | None:
    """In a pod, the copy hides the original at its usual path."""
    if not spec.local_ports:
        return Path(layout.SOURCES + path if spec.data else path)
    return versions.locate(path, spec.data_dir, versions.datasets_in(Path(os.environ["TFEKS_DATASETS_DIR"])))


def missing(path: str) -> str:
    fix = "Check the dataset's bucket" if versions.is_within(path, layout.DATASETS) else "`tfeks upload` brings it"
    return f"training.data: there is no {path}. {fix}"


def _measure(spec: Launch, paths: Iterable[str], advance: Callable[[], None]) -> tuple[Listings, dict[str, Summary]]:
    listings, measured = dict[str, list[Entry]](), {}
    for path in paths:
        source = _source_of(spec, path)
        measure, listings[path] = versions.Measure(path, spec.data_dir), []
        for entry in versions.listing(source) if source and source.exists() else ():
            measure.add(entry)
            listings[path].append(entry)
            advance()
        measured[path] = measure.total
    return listings, measured


def _refusal(spec: Launch, changed: list[str], *, done: bool) -> str:
    return versions.refusal(spec.id, changed, done=done, local=bool(spec.local_ports))


def listed(recorded: versions.Summaries | None) -> list[str]:
    return [path for path, then in (recorded or {}).items() if then.get("listed")]


def outdated(spec: Launch, recorder: Recorder) -> str:
    """Why an earlier Job's success does not count for this one, if that is so."""
    run = recorder.read()
    if not run.data or run.status != "succeeded" or run.submission == spec.submission:
        return ""
    landing.settle(spec.data_dir)
    measured = _measure(spec, listed(run.data), lambda: None)[1]
    changed = versions.changed(run.data, versions.catalog(spec.data_dir), measured)
    return _refusal(spec, changed, done=True) if changed else ""


def pin(spec: Launch, recorder: Recorder, archive: bytes, advance: Callable[[], None]) -> Listings:
    """Records the versions, or compares them with the record. Uploads leave a live run's recorded paths alone."""
    while True:
        landing.settle(spec.data_dir)
        uploads, recorded = versions.catalog(spec.data_dir), recorder.read().data
        listings, measured = _measure(spec, dict.fromkeys([*spec.data, *listed(recorded)]), advance)
        for path in (path for path in spec.data if not listings[path]):
            raise Fatal(missing(path))
        now = {path: measured[path] | {"listed": True} for path in spec.data}
        for path in _named(spec, uploads, archive) if recorded is None else ():
            if not any(versions.overlap(each, path) for each in spec.data):
                now[path] = versions.uploaded(path, uploads)
        now = {path: each | {"uploads": versions.uploaded(path, uploads)["version"]} for path, each in now.items()}
        if now.keys() - (recorded or {}).keys() and not versions.changed(recorded or {}, uploads, measured):
            with landing.turn(spec.data_dir):
                if versions.catalog(spec.data_dir) != uploads:
                    continue
                recorded = recorder.note_data(now)
        elif recorded is None and spec.pod == 0:
            recorded = recorder.note_data({})
        if changed := versions.changed(recorded or {}, uploads, measured):
            raise Fatal(_refusal(spec, changed, done=False))
        return {path: listings[path] for path in spec.data}


def _named(spec: Launch, uploads: versions.Summaries, archive: bytes) -> list[str]:
    """Also what is on the volume with no version, as a later upload may replace that."""
    others = set(os.listdir(spec.data_dir)) - {"runs", ".tfeks", *(path.split("/")[2] for path in uploads)}
    if not (paths := {*uploads, *(f"{layout.DATA}/{name}" for name in others)}):
        return []
    text = mentions.text_of(spec.settings, archive).replace(str(spec.data_dir), layout.DATA)
    return mentions.used(text, paths, guess=not spec.data)
