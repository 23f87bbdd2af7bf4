"""A real one-node Kubernetes cluster for tests, in namespaces of its own with no route out.

python -m tests.cluster.harness install          install and build what a cluster needs
python -m tests.cluster.harness run -- CMD...    start a cluster, run CMD beside it, remove it
python -m tests.cluster.harness up               start the development cluster
python -m tests.cluster.harness exec -- CMD...   run CMD beside the development cluster
python -m tests.cluster.harness down             remove the development cluster
"""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.cluster.harness import extensions, images, programs
from tests.cluster.harness.lifecycle import Cluster
from tests.tools import ToolError, pulumi_path

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def install() -> None:
    """Fetch everything now, since nothing can be fetched from inside the cluster's namespace."""
    programs.install_debian_packages()
    with ThreadPoolExecutor(max_workers=2) as pool:
        for job in [pool.submit(step) for step in (_build_go_programs, images.image_store, programs.cluster_bin)]:
            job.result()


def _build_go_programs() -> None:
    # One after another, so that Go compiles the packages that they share only once.
    pulumi_path()
    extensions.install()


def remove(cluster: Cluster) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    cluster.stop()


def run(command: list[str]) -> int:
    install()
    cluster = Cluster(f"run-{os.getpid()}")
    try:
        cluster.start(outlive_caller=False)
        process = subprocess.Popen(cluster.entering(command))
        try:
            status = process.wait()
        except KeyboardInterrupt:
            # The terminal sent Ctrl-C to the command too; let it print its summary.
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=10)
            raise
        return status if status >= 0 else 128 - status
    finally:
        remove(cluster)


def up(cluster: Cluster) -> None:
    if cluster.running():
        return
    install()
    try:
        cluster.start(outlive_caller=True)
    except BaseException:
        remove(cluster)
        raise


def main(arguments: list[str]) -> int:
    programs.require_root_on_linux()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    development = Cluster("dev")
    match arguments:
        case ["run", "--", *command] if command:
            return run(command)
        case ["exec", "--", *command] if command:
            words = development.entering(command)
            os.execvp(words[0], words)
        case ["install"]:
            install()
        case ["up"]:
            up(development)
        case ["down"]:
            remove(development)
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ToolError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
