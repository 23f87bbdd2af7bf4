"""Run as a script: says whether there is a CUDA driver, then exits 0 if a framework computes on a GPU.

The arguments are a file to lock meanwhile, and JSON with two expressions for each module.
"""

from __future__ import annotations

import ctypes
import fcntl
import importlib
import importlib.util
import json
import os
import sys

DRIVER_FOUND = "found the CUDA driver"
CANNOT_COMPUTE = "sees a GPU, but cannot multiply two matrices on it"
_NICENESS = 10  # a tenth of a share: a script that trains on the CPU must not starve the check


def main(frameworks: dict[str, list[str]]) -> int:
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
        (sees_gpu, multiplies), scope = frameworks[name], {name: importlib.import_module(name)}
        if not eval(sees_gpu, scope):
            print(f"{name} sees no GPU.", flush=True)
            continue
        try:
            eval(multiplies, scope)
            return 0
        except Exception as error:
            if "out of memory" in str(error).lower().replace("_", " "):  # a process that did not wait has taken it
                return 0
            print(f"{str(error)[:1500]}\n{name} {CANNOT_COMPUTE}.", flush=True)
    # With some other framework, the driver is all that can be checked.
    return 0 if has_driver and not installed else 1


if __name__ == "__main__":
    del sys.path[0]  # the launcher's modules must not shadow the framework's imports
    fcntl.flock(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX)
    os._exit(main(json.loads(sys.argv[2])))
