"""What is asked about a run's data before it starts. Its launchers ask the same, but only once their nodes are up."""

import tarfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..agent import layout, record
from ..agent.launcher import data as in_pods
from ..agent.launcher import staging
from ..agent.record import RunRecord
from ..agent.volume import mentions, traffic, versions
from ..agent.volume.versions import Summaries
from ..config import RunSpec, disks
from ..errors import Failure
from ..text import line
from . import files
from .base import Volume


def listed(records: Mapping[str, RunRecord]) -> list[str]:
    return [path for each in records.values() for path in in_pods.listed(each.data)]


def measure(volume: Volume, paths: Sequence[str]) -> Summaries:
    with files.failures():
        found = volume.measure(sorted(set(paths))) if paths else ()
        return {path: summary for each in found for path, summary in each.items()}


def refuse_changed(volume: Volume, records: Mapping[str, RunRecord], measured: Summaries, *, local: bool) -> None:
    """`measured` has what the runs have `listed`."""
    if not (started := {run: each for run, each in records.items() if each.data or each.attempts}):
        return
    with files.failures():
        uploads = volume.catalog()
        changes = {
            run: versions.changed(_recorded(volume, run, each, uploads), uploads, measured)
            for run, each in started.items()
        }
    if outdated := [run for run, paths in changes.items() if paths]:
        first, name = records[outdated[0]], outdated[0]
        name = f"{first.sweeps[-1]['id']} --all" if outdated[1:] and first.sweeps else name
        done = first.status in ("succeeded", "pruned")
        reason = versions.refusal(name, changes[outdated[0]], done=done, local=local)
        raise Failure(line(f"nothing was started. {outdated[0]} has run before, but {reason}.", 900))


def _recorded(volume: Volume, run: str, stored: RunRecord, uploads: Summaries) -> Summaries:
    """A run of an earlier release has recorded nothing, and any upload that has a version came after it."""
    if stored.data is not None or stored.earlier_data or not uploads:
        return stored.data or {}
    text = mentions.text_of(stored.settings, b"")
    with suppress(tarfile.TarError, zlib.error, EOFError):
        text = mentions.text_of(stored.settings, volume.content(f"runs/{run}/{record.SOURCE}") or b"")
    return {path: {} for path in mentions.used(text, uploads, guess=False)}


def require(spec: RunSpec, measured: Summaries, *, local: bool) -> None:
    """That the run's data is there, and on a cluster that it fits the disks and the budget."""
    found = {path: measured[path] for path in spec.data if path in measured}
    for path in (path for path, each in found.items() if not each["exists"]):
        raise Failure(line(f"{in_pods.missing(path)}."))
    if local or not found:
        return
    size = sum(each["bytes"] for each in found.values())
    metered = sum(each["metered"] for path, each in found.items() if versions.is_within(path, layout.DATA))
    usd = 0.0 if spec.platform.existing else traffic.usd(metered / traffic.GB)
    if (room := disks.room_for_data(spec)) is not None and size > room:
        raise Failure(f"{staging.too_large(size, room, usd)}.")
    copies, budget = spec.training.worker.replicas * spec.training.trials, spec.training.budget_usd
    if budget and usd * copies >= budget:
        raise Failure(f"{staging.too_dear(usd * copies, budget)}.")
