"""Start, enter and remove a cluster from the outside.

A cluster has its own PID, mount and network namespaces, so the kernel removes its processes, mounts and
network when its first process dies. That leaves a directory and some empty cgroups.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.harness import images, programs
from tests.tools import CACHE, ToolError

REPOSITORY = Path(__file__).parents[3]
START_SECONDS = 300


class Cluster:
    def __init__(self, name: str) -> None:
        self.home = CACHE / "clusters" / name
        self.cgroup = f"tfeks-test-{name}"

    def running(self) -> bool:
        return self._holder() is not None and (self.home / "ready").exists()

    def start(self, *, outlive_caller: bool) -> None:
        began = time.monotonic()
        self.stop()
        for folder in ("bin", "logs", "volumes"):
            (self.home / folder).mkdir(parents=True)
        images.clone_store(self.home / "containerd")
        (self.home / "bin/kubectl").symlink_to(programs.cluster_bin() / "kubectl")
        for cgroup in self._cgroups():
            _make_cgroup(cgroup)
        tether = [] if outlive_caller else ["setpriv", "--pdeathsig", "KILL"]
        unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        node = [sys.executable, "-m", "tests.cluster.harness.node", str(self.home), self.cgroup]
        with (self.home / "logs/node.log").open("w") as log:
            holder = subprocess.Popen(
                [*tether, *unshare, *node],
                cwd=REPOSITORY,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.home / "pid").write_text(str(holder.pid))
        while not (self.home / "ready").exists():
            if holder.poll() is not None or time.monotonic() - began > START_SECONDS:
                raise ToolError(f"The test cluster did not start.\n{self._log_ends()}")
            time.sleep(0.2)
        print(f"Cluster ready in {time.monotonic() - began:.0f} s; logs: {self.home}/logs", file=sys.stderr)

    def entering(self, command: list[str]) -> list[str]:
        """The command line that runs `command` in the cluster's namespaces."""
        holder = self._holder()
        if not holder:
            raise ToolError("No cluster is up. Start one with `python -m tests.cluster.harness up`.")
        return [
            *("nsenter", f"--target={holder.children()[0].pid}", "--net", "--mount", "--pid"),
            *("env", f"--chdir={os.getcwd()}"),
            f"KUBECONFIG={self.home / 'kubeconfig'}",
            f"PATH={self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            f"TFEKS_TEST_CLUSTER={self.home}",
            *command,
        ]

    def stop(self) -> None:
        if holder := self._holder():
            # The holder ends by itself once every process in the namespace is gone.
            for process in holder.children() or [holder]:
                process.kill()
            while self._holder():
                time.sleep(0.1)
        for cgroup in self._cgroups():
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        if self.home.exists():
            shutil.rmtree(self.home)

    def _holder(self) -> psutil.Process | None:
        """The `unshare` process, recognised by its arguments because process ids are reused."""
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            process = psutil.Process(int((self.home / "pid").read_text()))
            if str(self.home) in process.cmdline():
                return process
        return None

    def _cgroups(self) -> list[Path]:
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        return [Path(path) / self.cgroup for _, path, kind, *_ in mounts if kind in ("cgroup", "cgroup2")]

    def _log_ends(self) -> str:
        return "\n".join(f"--- {log.name}\n{log.read_text()[-1500:]}" for log in sorted(self.home.glob("logs/*.log")))


def _make_cgroup(cgroup: Path) -> None:
    cgroup.mkdir(exist_ok=True)
    # Under cgroup v1 a new cpuset holds no CPU and no memory until it is given some.
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (cgroup.parent / name).exists():
            (cgroup / name).write_text((cgroup.parent / name).read_text())
