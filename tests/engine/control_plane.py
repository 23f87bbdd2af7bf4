"""A real API server with its controllers and no node, on loopback, for one stack. It needs no root."""

import json
import secrets
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from kubernetes import client, config

from tests.cluster.harness import programs, settings
from tests.support import wait_for
from tests.tools import ToolError, call

# After a change to a Job's annotations alone, the provider can store the cache's older copy, as both have the same
# generation. The next preview then shows that change again. And on this etcd, the cache cannot serve kwok's watches.
_UNCACHED = "--watch-cache-sizes=jobs.batch#0,pods#0,nodes#0"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class ControlPlane(ExitStack):
    """Pods stay pending, except that those in kube-system are reported ready, since `pulumi up` waits for them."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        self.home, self.kubeconfig = home, home / "kubeconfig"
        self._daemons: list[subprocess.Popen] = []
        self._closing = threading.Event()

    def __enter__(self) -> "ControlPlane":
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def kubectl(self, *arguments: str) -> str:
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.home}/kubectl"]
        return call(programs.cluster_bin() / "kubectl", *options, *arguments)

    def get(self, *arguments: str) -> dict:
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def apply(self, *objects: dict, server_side: bool = False) -> None:
        listed = settings.write(self.home / "objects.json", {"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", f"--server-side={server_side}", f"--filename={listed}")

    def start_scheduler(self) -> None:
        """Pods are then bound to the Node objects that a test makes, though nothing runs them."""
        self._run(*settings.scheduler(self.home))

    def _start(self) -> None:
        home, token = self.home, secrets.token_hex()
        store, peers, port = free_ports(3)
        url, certificate = f"http://127.0.0.1:{store}", home / "certificates/apiserver.crt"
        listening = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
        self._run(*settings.etcd(home), *listening, f"--listen-peer-urls=http://127.0.0.1:{peers}")
        call("openssl", "genrsa", "-out", home / "accounts.key", 2048)
        serving = ["--bind-address=127.0.0.1", f"--secure-port={port}"]
        self._run(*settings.api_server(home, token, url), *serving, _UNCACHED)
        self._await(certificate.with_suffix(".key").exists)
        settings.write(
            self.kubeconfig, settings.kubeconfig(certificate.read_bytes(), token, f"https://127.0.0.1:{port}")
        )
        api = self.enter_context(config.new_client_from_config(str(self.kubeconfig)))
        self._await(self._is_ready)
        self._run(*settings.controller_manager(home))
        reporter = threading.Thread(target=self._report_ready, args=[client.CoreV1Api(api)])
        reporter.start()
        self.callback(reporter.join)
        self.callback(self._closing.set)

    def _run(self, name: str, *arguments: str) -> None:
        self.start(name, [programs.cluster_bin() / name, *arguments])

    def start(self, name: str, words: list, is_ready=lambda: True) -> None:
        """A program that lives as long as the cluster."""
        command = ["setpriv", "--pdeathsig", "KILL", *words]
        with settings.write(self.home / f"{name}.log", "").open("w") as log:
            self._daemons.append(self.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
        self.callback(self._daemons[-1].kill)
        self._await(is_ready)

    def _await(self, condition) -> None:
        wait_for(lambda: condition() or any(daemon.poll() is not None for daemon in self._daemons), "the API server")
        assert all(daemon.poll() is None for daemon in self._daemons), f"see the logs in {self.home}"

    def _is_ready(self) -> bool:
        with suppress(ToolError):
            return self.kubectl("get", "--raw=/readyz") == "ok"
        time.sleep(0.5)
        return False

    def _report_ready(self, core: client.CoreV1Api) -> None:
        ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
        while not self._closing.wait(0.5):
            for pod in core.list_namespaced_pod("kube-system", field_selector="status.phase=Pending").items:
                with suppress(client.ApiException):  # it has gone meanwhile
                    core.patch_namespaced_pod_status(pod.metadata.name, "kube-system", ready)
