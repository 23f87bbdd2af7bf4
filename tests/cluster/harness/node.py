"""The first process in a cluster's namespaces: it starts the cluster's programs and reaps orphans."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tests.cluster.harness import programs, settings
from tests.tools import call

# Places that the kubelet, containerd and CNI write to whatever they are told.
FIXED_FOLDERS = ("/var/lib/cni", "/var/lib/kubelet", "/var/log/containers", "/var/log/pods")


class Node:
    def __init__(self, home: Path, cgroup: str) -> None:
        self.home, self.cgroup = home, cgroup
        self.daemons: dict[str, subprocess.Popen] = {}

    def isolate(self) -> None:
        call("mount", "-t", "tmpfs", "tmpfs", "/run")
        for folder in FIXED_FOLDERS:
            # On disk, because files in a tmpfs would count against a pod's memory limit.
            own = self.home / folder.lstrip("/")
            own.mkdir(parents=True)
            Path(folder).mkdir(parents=True, exist_ok=True)
            call("mount", "--bind", own, folder)
        # The kubelet has a mount namespace of its own, and containerd must see the volumes that it mounts.
        call("mount", "--make-rshared", "/")
        call("ip", "link", "set", "lo", "up")
        # Without a fixed MAC address the bridge takes that of a pod, and changes it as pods go.
        call("ip", "link", "add", settings.BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
        call("ip", "address", "add", f"{settings.ADDRESS}/16", "dev", settings.BRIDGE)
        call("ip", "link", "set", settings.BRIDGE, "up")
        # In place of kube-proxy, for the one Service that pods use.
        service = ["--destination", settings.API_SERVICE, "--protocol", "tcp", "--dport", "443"]
        call("iptables", "-t", "nat", "-A", "PREROUTING", *service, "-j", "DNAT", "--to", f"{settings.ADDRESS}:6443")

    def start_control_plane(self) -> None:
        token, certificates = secrets.token_hex(), self.home / "certificates"
        self._start("etcd", settings.etcd(self.home))
        call("openssl", "genrsa", "-out", self.home / "accounts.key", 2048)
        settings.certificate(self.home / "proxy", "DNS:proxy")
        self._start("api-server", [*settings.api_server(self.home, token), *settings.extensible(self.home)])
        # The key is written after the certificate.
        self._await((certificates / "apiserver.key").exists)
        kubeconfig = settings.kubeconfig((certificates / "apiserver.crt").read_bytes(), token)
        settings.write(self.home / "kubeconfig", kubeconfig)
        self._await_kubectl("get", "--raw=/readyz")
        self._start("controller-manager", settings.controller_manager(self.home))
        self._start("scheduler", settings.scheduler(self.home))
        self._start("coredns", settings.coredns(self.home))

    def start_kubelet(self) -> None:
        self._start("containerd", settings.containerd(self.home))
        self._await(Path(settings.CONTAINERD_SOCKET).exists)
        view = settings.kubelet_view(self.home)
        script = [
            ["mount", "--make-rprivate", "/proc"],
            ["mount", "--make-rprivate", "/sys"],
            *(["mount", "--bind", str(shown), real] for real, shown in view.items()),
            ["exec", *settings.kubelet(self.home, self.cgroup)],
        ]
        shell = ["sh", "-c", " && ".join(shlex.join(line) for line in script)]
        self._start("kubelet", ["unshare", "--mount", "--propagation=unchanged", *shell])
        node = f"node/{settings.NODE}"
        self._await_kubectl("wait", node, "--for=condition=Ready", "--timeout=5s")
        gpus = {"nvidia.com/gpu": str(settings.GPUS)}
        patch = json.dumps({"status": {"capacity": gpus, "allocatable": gpus}})
        self._await_kubectl("patch", node, "--subresource=status", "--patch", patch)
        self._await_kubectl("get", "serviceaccount/default")

    def _start(self, name: str, command: list[str]) -> None:
        with (self.home / f"logs/{name}.log").open("w") as log:
            self.daemons[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def _await(self, condition: Callable[[], bool]) -> None:
        while not condition():
            for name, daemon in self.daemons.items():
                if daemon.poll() is not None:
                    sys.exit(f"{name} exited with {daemon.returncode}")
            time.sleep(0.5)

    def _await_kubectl(self, *arguments: str) -> None:
        options = [f"--kubeconfig={self.home}/kubeconfig", f"--cache-dir={self.home}/kubectl"]
        self._await(lambda: subprocess.run(["kubectl", *options, *arguments]).returncode == 0)


def main(home: Path, cgroup: str) -> None:
    os.environ["PATH"] = f"{programs.cluster_bin()}{os.pathsep}{os.environ['PATH']}"
    node = Node(home, cgroup)
    node.isolate()
    node.start_control_plane()
    node.start_kubelet()
    (home / "ready").touch()
    while True:
        os.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
