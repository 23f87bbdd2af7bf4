"""A cluster's address and credentials, from a kubeconfig file or from a stack's outputs."""

import json
import logging
import os
import re
import subprocess
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config import list_kube_config_contexts, load_kube_config, load_kube_config_from_dict

from ...config import Config
from ...errors import Failure, NotDeployed, UsageError
from ...text import line

# The outputs that lead the commands to an EKS cluster, as a program of the user's own would export them.
_EXPORTS = {"connection": "platform.connection", "namespace": "config.cluster.namespace"}


class Parked(NotDeployed):
    def __init__(self, stack: str) -> None:
        fix = "Set cluster.parked to false and run `pulumi up`."
        super().__init__(f"the stack {stack} is parked: its runs are kept, but it has no cluster to reach them. {fix}")


class NoConnection(Failure):
    """The stack may well have a cluster, but does not tell the commands enough about it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix = cause, fix


def not_deployed(stack: str, evidence: str) -> Failure:
    return NotDeployed(f"the stack {stack} is not deployed: {evidence}. Run `pulumi up`.")


def needs_update(stack: str, evidence: str) -> Failure:
    cause = f"the stack {stack} is not deployed, or an earlier tfeks deployed it: {evidence}."
    return NoConnection(cause, "Run `pulumi up`.")


class StackState(NamedTuple):
    """What Pulumi's state tells without the stack's passphrase."""

    stack: str
    outputs: dict[str, Any]  # a secret one is still encrypted
    resource_types: set[str]

    def kubeconfig(self) -> str:
        """Of the stack's EKS cluster."""
        stack, outputs = self.stack, self.outputs
        if outputs.get("pinned", {}).get("parked"):
            raise Parked(stack)
        if kubeconfig := outputs.get("connection", {}).get("kubeconfig"):
            return str(kubeconfig)
        if "tfeks:index:Training" in self.resource_types and "tfeks:index:Platform" not in self.resource_types:
            cause = f"the stack {stack} is on a cluster that it did not make, and its stack file does not say which."
            raise NoConnection(cause, "Set cluster.existing and cluster.namespace there.")
        if not outputs:
            raise not_deployed(stack, "it has no outputs")
        if "job_names" in outputs:  # from tfeks's own program
            raise needs_update(stack, "it has no output `connection`")
        missing = {name: value for name, value in _EXPORTS.items() if name == "connection" or name not in outputs}
        cause = f"the program of the stack {stack} does not export {' or '.join(f'`{name}`' for name in missing)}."
        lines = " and ".join(f'`pulumi.export("{name}", {value})`' for name, value in missing.items())
        raise NoConnection(cause, f"Add {lines}, then run `pulumi up`.")


def read_state(root: Path, stack: str) -> StackState:
    resources = (_export(root, stack).get("deployment") or {}).get("resources") or []
    outputs: Any = next((each.get("outputs", {}) for each in resources if each["type"] == "pulumi:pulumi:Stack"), {})
    return StackState(stack, outputs, {each["type"] for each in resources})


def _export(root: Path, stack: str) -> dict[str, Any]:
    command = ["pulumi", "stack", "export", "--non-interactive", f"--stack={stack}"]
    environment = {"PULUMI_SKIP_UPDATE_CHECK": "true", **os.environ}
    try:
        done = subprocess.run(command, cwd=root, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise Failure("pulumi is not on PATH, and only it knows this stack's cluster. Install it.") from None
    reason = line(done.stderr.decode(errors="replace").rpartition("error: ")[2])
    if not done.returncode:
        with suppress(TypeError, ValueError):
            return dict(json.loads(done.stdout))
        reason = "it printed something other than JSON."
    if "no stack named" in reason:
        raise not_deployed(stack, "Pulumi has no such stack")
    raise Failure(f"Pulumi cannot read the stack {stack}: {reason}")


def current_context(path: str) -> tuple[Any, dict[str, Any]]:
    """The configuration for kubectl's current context, and that context."""
    configuration = Configuration()
    try:
        load_kube_config(path, client_configuration=configuration, persist_config=False)
        return configuration, list_kube_config_contexts(path)[1]
    except Exception:  # the library has no one error for a missing or malformed file
        raise Failure(f"{path} has no usable current context.") from None


def load(config: Config, output: Any) -> Any:
    """The library's configuration, which renews its token. `output` is the stack's kubeconfig, as text or data."""
    configuration, existing = Configuration(), config.cluster.existing
    options: Any = {"client_configuration": configuration, "persist_config": False}
    path = os.environ.get("KUBECONFIG") or "~/.kube/config"
    # When a credential command such as `aws` fails, the library only logs that, and goes on anonymously.
    logged = BufferingHandler(capacity=100)
    logged.setLevel(logging.ERROR)
    logging.getLogger().addHandler(logged)
    try:
        if existing:
            path = str(config.root / os.path.expanduser(existing.kubeconfig)) if existing.kubeconfig else path
            load_kube_config(path, existing.context, **options)
        else:
            load_kube_config_from_dict(yaml.safe_load(output) if isinstance(output, str) else output, **options)
    except Exception as error:  # the library has no one error for a malformed file
        reason = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else line(error)  # YAML may quote a token
        if existing:
            raise UsageError(
                f"cluster.existing: cannot use the context {existing.context} of {path}: {reason}"
            ) from None
        raise Failure(f"cannot use the stack's kubeconfig: {reason}") from None
    finally:
        logging.getLogger().removeHandler(logged)
    if logged.buffer:
        reason = re.sub(r"^\[Errno 2\].*'(.*)'$", r"`\1` is not on PATH. Install it.", logged.buffer[0].getMessage())
        if "'NoneType'" in reason:  # on a terminal the command has shown its own error, and the library trips over that
            reason = "its command failed. Log in again."
        raise Failure(f"cannot get credentials for the cluster: {line(reason)}")
    return configuration
