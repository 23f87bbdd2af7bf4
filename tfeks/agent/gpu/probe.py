"""Run as a script: says whether there is a CUDA driver, then exits 0 if a framework sees a GPU.

Each argument is MODULE=EXPRESSION.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import sys

DRIVER_FOUND = "found the CUDA driver"
_NICENESS = 10  # a tenth of a share: a script that trains on the CPU must not starve the check


def main(frameworks: dict[str, str]) -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
        has_driver = True
        print(DRIVER_FOUND, flush=True)
        os.nice(_NICENESS)  # the script is starting too, and comes first
    except OSError:
        has_driver = False
        print("The container has no CUDA driver (libcuda.so.1), so the node gave it no GPU.", flush=True)
    installed = [name for name in frameworks if importlib.util.find_spec(name)]
    for name in installed:
        if eval(frameworks[name], {name: importlib.import_module(name)}):
            return 0
        print(f"{name} sees no GPU.", flush=True)
    # With some other framework, the driver is all that can be checked.
    return 0 if has_driver and not installed else 1


if __name__ == "__main__":
    del sys.path[0]  # the launcher's modules must not shadow the framework's imports
    os._exit(main(dict(each.split("=", 1) for each in sys.argv[1:])))
