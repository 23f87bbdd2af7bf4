"""The fields of run.json that say where a run's time and money went."""

from __future__ import annotations

import time
from typing import NamedTuple

from ..record import RunRecord
from ..volume import traffic

TICK_SECONDS = 30


class GpuSample(NamedTuple):
    percent: float  # the mean of the run's GPUs
    used_mib: int  # of the fullest
    total_mib: int


def tick(run: RunRecord, *, going_on: bool = True) -> None:
    """Adds the time since the last call. A longer gap than a few ticks means that the lead's pod was gone."""
    now = time.time()
    if (passed := now - (run.ticked or now)) < 3 * TICK_SECONDS:
        run.seconds, run.used_seconds = _sum(run.seconds, passed), _sum(run.used_seconds, passed)
    run.ticked = now if going_on else None


def is_ticking(run: RunRecord) -> bool:
    return run.ticked is not None and time.time() - run.ticked < 3 * TICK_SECONDS


def begin_attempt(run: RunRecord) -> None:
    """The time since the submission's start, or since the last attempt's end, trained nothing."""
    tick(run)
    if run.starts:
        run.restart_seconds = _sum(run.restart_seconds, run.used_seconds - run.phase_began)
    else:
        run.startup_seconds = _sum(run.startup_seconds, run.used_seconds - run.phase_began)
    run.phase_began = run.used_seconds


def lose_attempt(run: RunRecord, checkpoint_time: float) -> None:
    """What it did after its last checkpoint has to be done again."""
    tick(run)
    lost = min(run.used_seconds - run.phase_began, time.time() - checkpoint_time)
    run.restart_seconds, run.phase_began = _sum(run.restart_seconds, lost), run.used_seconds


def add_gpu_samples(run: RunRecord, new: list[GpuSample]) -> None:
    percents, fullest = [each.percent for each in new], max(new, key=lambda each: each.used_mib)
    before = run.gpu or {"samples": 0, "mean_percent": 0, "peak_mib": 0}
    samples = before["samples"] + len(percents)
    run.gpu = {
        "percent": round(sum(percents) / len(percents)),
        "mean_percent": round((before["mean_percent"] * before["samples"] + sum(percents)) / samples, 3),
        "samples": samples,
        "used_mib": fullest.used_mib,
        "peak_mib": max(before["peak_mib"], fullest.used_mib),
        "total_mib": fullest.total_mib,
    }


def add_traffic(run: RunRecord, read_gb: float, written_gb: float) -> None:
    run.read_gb, run.written_gb = round(run.read_gb + read_gb, 6), round(run.written_gb + written_gb, 6)
    run.used_traffic_usd = round(run.used_traffic_usd + traffic.usd(read_gb, written_gb), 8)


def _sum(total: float, seconds: float) -> float:
    return round(total + max(seconds, 0), 1)
