"""The containers' entry point. It is run as a file, from a ConfigMap, so it imports its own folder."""

import importlib
import os
import sys

if __name__ == "__main__":
    parent, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    sys.path.insert(0, parent)
    status = importlib.import_module(f"{package}.main").main(sys.argv[1])
    sys.stdout.flush()
    os._exit(status)  # threads may still be blocked on a socket or on the volume
