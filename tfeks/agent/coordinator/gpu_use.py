"""The coordinator's account of a run's GPUs: their use, and how long they have done nothing."""

from __future__ import annotations

from ..gpu.nvml import Reading
from ..launch import Launch
from ..launcher.recorder import Recorder
from ..outcomes import Fatal

_WARN_SECONDS = 300


class GpuUse:
    def __init__(self, spec: Launch, record: Recorder) -> None:
        self._record, self._limit = record, spec.idle_gpu_timeout
        self._warn_after = min(_WARN_SECONDS, (self._limit or 2 * _WARN_SECONDS) / 2)
        self._workers = sum(task.startswith("worker") for task in spec.group)
        self._warned = False

    def check(self, readings: dict[str, list[Reading]], output: str) -> None:
        """`readings` has the latest of each running worker."""
        every = [reading for each in readings.values() for reading in each]
        if not every:
            return
        percent, fullest = sum(each.percent for each in every) / len(every), max(every, key=lambda each: each.used_mib)
        self._record.note_gpus(percent, fullest.used_mib, fullest.total_mib)
        idle = sorted(task for task, each in readings.items() if any(r.idle_seconds >= self._warn_after for r in each))
        if idle and not self._warned:
            self._warned, more = True, f" and {len(idle) - 1} more" if idle[1:] else ""
            self._record.warn(
                f"A GPU of {idle[0]}{more} did nothing for {self._warn_after:.0f} s, and billed meanwhile."
            )
        if self._limit and len(readings) == self._workers and min(each.idle_seconds for each in every) >= self._limit:
            raise Fatal(f"the GPUs did nothing for timeouts.idleGpu ({self._limit} s)", output)
