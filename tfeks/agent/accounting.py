"""The fields of run.json that say where a run's time went."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

TICK_SECONDS = 30
State = dict[str, Any]


class GpuSample(NamedTuple):
    percent: float  # the mean of the run's GPUs
    used_mib: int  # of the fullest
    total_mib: int


def tick(state: State, *, going_on: bool = True) -> None:
    """Adds the time since the last call. A longer gap than a few ticks means that the lead's pod was gone."""
    now = time.time()
    passed = now - (state.get("ticked") or now)
    for total in ("seconds", "used_seconds"):
        _add(state, total, passed if 0 < passed < 3 * TICK_SECONDS else 0)
    state["ticked"] = now if going_on else None


def is_ticking(state: State) -> bool:
    return bool(state.get("ticked")) and time.time() - state["ticked"] < 3 * TICK_SECONDS


def begin_attempt(state: State) -> None:
    """The time since the submission's start, or since the last attempt's end, trained nothing."""
    tick(state)
    waited = state["used_seconds"] - state.get("phase_began", 0)
    _add(state, "restart_seconds" if state["starts"] else "startup_seconds", waited)
    state["phase_began"] = state["used_seconds"]


def lose_attempt(state: State, checkpoint_time: float) -> None:
    """What it did after its last checkpoint has to be done again."""
    tick(state)
    _add(
        state,
        "restart_seconds",
        min(state["used_seconds"] - state.get("phase_began", 0), time.time() - checkpoint_time),
    )
    state["phase_began"] = state["used_seconds"]


def add_gpu_samples(state: State, new: list[GpuSample]) -> None:
    percents, fullest = [each.percent for each in new], max(new, key=lambda each: each.used_mib)
    before = state.get("gpu") or {"samples": 0, "mean_percent": 0, "peak_mib": 0}
    samples = before["samples"] + len(percents)
    state["gpu"] = {
        "percent": round(sum(percents) / len(percents)),
        "mean_percent": round((before["mean_percent"] * before["samples"] + sum(percents)) / samples, 3),
        "samples": samples,
        "used_mib": fullest.used_mib,
        "peak_mib": max(before["peak_mib"], fullest.used_mib),
        "total_mib": fullest.total_mib,
    }


def _add(state: State, total: str, seconds: float) -> None:
    state[total] = round(state.get(total, 0) + max(seconds, 0), 1)
