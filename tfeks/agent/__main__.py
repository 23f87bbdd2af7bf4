"""The containers' entry point. It is run as a file, from a ConfigMap, so it puts its own package on the path."""

import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(os.path.abspath(__file__)).parents[2]))  # not resolved: a ConfigMap's files are links
    if sys.argv[1] == "watcher":
        from tfeks.agent import watcher

        sys.exit(watcher.main())
    if sys.argv[1].startswith("mpi-"):
        os._exit(import_module(f"tfeks.agent.mpi.{sys.argv[1][4:]}").main(*sys.argv[2:]))
    from tfeks.agent.launcher.main import main

    status = main(sys.argv[1])
    sys.stdout.flush()
    os._exit(status)  # threads may still be blocked on a socket or on the volume
