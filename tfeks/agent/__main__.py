"""The containers' entry point. It is run as a file, from a ConfigMap, so it puts its own package on the path."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def refuse_python() -> None:
    """The rest of the launcher cannot even be imported, so this repeats layout.FATAL and its last message."""
    found = ".".join(map(str, sys.version_info[:3]))
    reason = "the image has Python " + found + ", and tfeks needs 3.9 or later. Change training.image"
    print("tfeks: failed: " + reason)
    with suppress(OSError), open(os.environ.get("TFEKS_LOCAL_MESSAGE", "/dev/termination-log"), "r+") as file:
        file.write(reason)
    sys.exit(78)


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        refuse_python()
    sys.path.insert(0, str(Path(os.path.abspath(__file__)).parents[2]))  # not resolved: a ConfigMap's files are links
    if sys.argv[1] == "watcher":
        from tfeks.agent import watcher

        sys.exit(watcher.main())
    if sys.argv[1].startswith("mpi-"):
        os._exit(import_module("tfeks.agent.mpi." + sys.argv[1][4:]).main(*sys.argv[2:]))
    from tfeks.agent.launcher.main import main, make_places

    status = make_places() if sys.argv[1] == "data" else main(sys.argv[1])
    sys.stdout.flush()
    os._exit(status)  # threads may still be blocked on a socket or on the volume
