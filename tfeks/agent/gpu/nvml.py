"""How busy this container's GPUs are, from the driver's own library."""

from __future__ import annotations

import ctypes
import os
import time
from typing import Any, NamedTuple


class Reading(NamedTuple):
    percent: int
    used_mib: int
    total_mib: int
    idle_seconds: float


class Sampler:
    """Has no readings where the library is missing or refuses, as for a MIG slice."""

    def __init__(self) -> None:
        self._devices: list[ctypes.c_void_p] = []
        try:
            self._library: Any = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        count = ctypes.c_uint()
        if self._library.nvmlInit_v2() or self._library.nvmlDeviceGetCount_v2(ctypes.byref(count)):
            return
        # A pod sees only its own GPUs. Under `tfeks run` this variable names them, and NVML ignores it.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        for name in visible.split(",") if visible else map(str, range(count.value)):
            handle = ctypes.c_void_p()
            by_index, by_uuid = self._library.nvmlDeviceGetHandleByIndex_v2, self._library.nvmlDeviceGetHandleByUUID
            failed = (
                by_index(int(name), ctypes.byref(handle))
                if name.isdecimal()
                else by_uuid(name.encode(), ctypes.byref(handle))
            )
            if not failed:
                self._devices.append(handle)
        self.restart()

    def restart(self) -> None:
        self._busy_at = [time.monotonic()] * len(self._devices)

    def read(self) -> list[Reading]:
        readings, now = [], time.monotonic()
        for number, device in enumerate(self._devices):
            rates, memory = (ctypes.c_uint * 2)(), (ctypes.c_ulonglong * 3)()  # GPU and memory; total, free and used
            if self._library.nvmlDeviceGetUtilizationRates(device, rates):
                continue
            self._library.nvmlDeviceGetMemoryInfo(device, memory)
            if rates[0]:
                self._busy_at[number] = now
            readings.append(Reading(rates[0], memory[2] >> 20, memory[0] >> 20, now - self._busy_at[number]))
        return readings
