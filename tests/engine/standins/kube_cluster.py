"""The API server that a provider's kubeconfig names, reached through kubectl."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from tests.engine.standins import kube_rules as rules
from tests.engine.standins.provider import Refusal
from tests.engine.standins.values import at

MANAGER = "--field-manager=pulumi-kubernetes-standin"


def _kubeconfig(config: dict) -> str:
    """The kubeconfig's text. Unlike the real provider, this never falls back on the one in ~/.kube."""
    given = config.get("kubeconfig") or os.environ.get("KUBECONFIG", "")
    if isinstance(given, dict):
        return json.dumps(given)
    path = os.path.expanduser(given)
    return Path(path).read_text() if os.path.isfile(path) else given


def active_cluster(config: dict) -> dict | None:
    document = yaml.safe_load(_kubeconfig(config))
    if not isinstance(document, dict):
        return None
    contexts, clusters = (
        {each["name"]: each[part] for each in document.get(f"{part}s") or []} for part in ("context", "cluster")
    )
    context = contexts.get(config.get("context") or document.get("current-context"), {})
    return clusters.get(context.get("cluster"))


class Cluster:
    def __init__(self, config: dict) -> None:
        self.config = config

    def _kubectl(self, *arguments: str, manifest: dict) -> dict | None:
        scratch = Path(os.environ["STANDIN_JOURNAL"]).parent
        options = [f"--context={self.config.get('context', '')}"]
        if "namespace" in self.config and not at(manifest, "metadata.namespace"):
            options.append(f"--namespace={self.config['namespace']}")
        with tempfile.NamedTemporaryFile("w", dir=scratch) as kubeconfig:
            kubeconfig.write(_kubeconfig(self.config))
            kubeconfig.flush()
            options += [f"--kubeconfig={kubeconfig.name}", f"--cache-dir={scratch}/kubectl", "--filename=-"]
            done = subprocess.run(
                ["kubectl", *arguments, *options], input=json.dumps(manifest), capture_output=True, text=True
            )
        if done.returncode:
            raise Refusal(done.stderr.strip())
        if "--output=json" not in arguments or not done.stdout:
            return None
        result = json.loads(done.stdout)
        return next(iter(result["items"]), None) if result["kind"] == "List" else result

    def get(self, manifest: dict) -> dict | None:
        return self._kubectl("get", "--ignore-not-found", "--output=json", manifest=manifest)

    def apply(self, manifest: dict, *, dry_run: bool = False) -> dict:
        force = rules.annotation(manifest, "patchForce") == "true"
        options = [MANAGER, f"--force-conflicts={force}", f"--dry-run={'server' if dry_run else 'none'}"]
        return self._kubectl("apply", "--server-side", "--output=json", *options, manifest=manifest)

    def await_ready(self, manifest: dict, custom_timeout: float) -> None:
        if rules.skips_await(manifest):
            return
        seconds = rules.timeout(manifest, custom_timeout)
        if expressions := rules.wait_for(manifest):
            for expression in expressions:
                self._kubectl("wait", f"--for={expression}", f"--timeout={seconds}s", manifest=manifest)
        elif manifest["kind"] != "PersistentVolumeClaim":
            _poll(lambda: self._is_ready(manifest), seconds, "become ready")
        elif not self._binds_late(manifest):
            # The real provider gives a claim five minutes, whatever it is told.
            _poll(lambda: self._is_ready(manifest), 300, "be bound")

    def _is_ready(self, manifest: dict) -> bool:
        live = self.get(manifest)
        if live is None:
            raise Refusal("the object was deleted while it was awaited")
        return rules.is_ready(live)

    def _binds_late(self, claim: dict) -> bool:
        name = at(claim, "spec.storageClassName")
        wanted = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
        return bool(name) and at(self.get(wanted), "volumeBindingMode") == "WaitForFirstConsumer"

    def delete(self, manifest: dict, custom_timeout: float) -> None:
        cascade = rules.annotation(manifest, "deletionPropagation").lower() or "foreground"
        self._kubectl("delete", f"--cascade={cascade}", "--wait=false", "--ignore-not-found", manifest=manifest)
        if not (rules.skips_await(manifest) and manifest["kind"] in rules.SKIP_DELETION_WAIT):
            _poll(lambda: self.get(manifest) is None, rules.timeout(manifest, custom_timeout), "be deleted")


def _poll(condition: Callable[[], bool], seconds: float, outcome: str) -> None:
    deadline, pause = time.monotonic() + seconds, 0.1
    while not condition():
        if time.monotonic() > deadline:
            raise Refusal(f"timed out after {seconds:g} s waiting for the object to {outcome}")
        time.sleep(pause)
        pause = min(2 * pause, 1)
