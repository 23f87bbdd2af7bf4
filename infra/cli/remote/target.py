"""Finds a stack's cluster, from `cluster.existing` or else from the stack's outputs."""

import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import yaml
from kubernetes import config as kubeconfig
from kubernetes.client import Configuration

from ...config import Config, stackfile
from ...config.loading import load_settings
from ...workload import volumes
from ..common import Failure, UsageError
from .api import Api
from .text import line


@dataclass(frozen=True)
class Target:
    config: Config
    api: Api
    claim: str


@contextmanager
def connect(cwd: Path, stack: str | None) -> Iterator[Target]:
    config, name = load_settings(cwd, stack), stackfile.locate(cwd, stack).name
    namespace, claim = config.cluster.namespace, volumes.claim_name(config)
    # The library can hand certificates to TLS only as files.
    with tempfile.TemporaryDirectory(prefix="tfeks-") as private:
        if existing := config.cluster.existing:
            default = os.environ.get("KUBECONFIG") or "~/.kube/config"
            path = str(config.root / os.path.expanduser(existing.kubeconfig)) if existing.kubeconfig else default
            configuration = _credentials(path, existing.context, private)
        else:
            outputs = _outputs(config.root, name)
            namespace = outputs.get("namespace") or namespace
            claim = outputs.get("persistent_volume_claim") or claim
            document = outputs["kubeconfig"]
            configuration = _credentials(
                yaml.safe_load(document) if isinstance(document, str) else document, None, private
            )
        api = Api(configuration, namespace)
        if api.get(f"persistentvolumeclaims/{claim}") is None:
            raise _undeployed(name, f"the namespace {namespace} has no claim {claim}")
        yield Target(config, api, claim)


def _undeployed(stack: str, evidence: str) -> Failure:
    return Failure(f"the stack {stack} is not deployed: {evidence}. Run `pulumi up`.")


def _outputs(root: Path, stack: str) -> dict[str, Any]:
    command = ["pulumi", "stack", "output", "--json", "--show-secrets", "--non-interactive", f"--stack={stack}"]
    environment = {"PULUMI_SKIP_UPDATE_CHECK": "true", **os.environ}
    try:
        done = subprocess.run(command, cwd=root, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise Failure("pulumi is not on PATH, and only it knows this stack's cluster. Install it.") from None
    complaint = done.stderr.decode(errors="replace")
    if done.returncode and "no stack named" in complaint:
        raise _undeployed(stack, "Pulumi has no such stack")
    if done.returncode:
        raise Failure(f"Pulumi cannot read the stack {stack}: {line(complaint.rpartition('error: ')[2])}")
    try:
        outputs = dict(json.loads(done.stdout))
    except (TypeError, ValueError):
        raise Failure("`pulumi stack output --json` printed something other than JSON.") from None
    if not outputs.get("kubeconfig"):
        raise _undeployed(stack, "it has no kubeconfig among its outputs")
    return outputs


def _credentials(source: str | dict[str, Any], context: str | None, private: str) -> Any:
    """`source` is a kubeconfig, or its path."""
    configuration = Configuration()
    options = {"client_configuration": configuration, "persist_config": False, "temp_file_path": private}
    # When a credential command such as `aws` fails, the library logs that and goes on as nobody.
    logged = BufferingHandler(capacity=100)
    logged.setLevel(logging.ERROR)
    logging.getLogger().addHandler(logged)
    try:
        load: Any = kubeconfig.load_kube_config if isinstance(source, str) else kubeconfig.load_kube_config_from_dict
        load(source, context, **options)
    except Exception as error:  # a malformed file raises whatever the library happens to trip over
        # A YAML error quotes the line, which may hold a token.
        reason = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else line(error)
        if isinstance(source, str):
            raise UsageError(f"cluster.existing: cannot use the context {context} of {source}: {reason}") from None
        raise Failure(f"cannot use the stack's kubeconfig: {reason}") from None
    finally:
        logging.getLogger().removeHandler(logged)
    if logged.buffer:
        raise Failure(f"cannot get credentials for the cluster: {line(logged.buffer[0].getMessage())}")
    return configuration
