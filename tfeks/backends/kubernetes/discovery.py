"""Finds a stack's cluster, and the description of the platform that the stack keeps there."""

import os
from pathlib import Path

from ...config import ConfigError, PlatformInfo, stackfile
from ...config.loading import load_settings
from ...config.models import Settings
from ...errors import Failure, UsageError
from ...manifests.team import PLATFORM_FILE, PLATFORM_SELECTOR
from ..base import OnProgress, Progress
from . import credentials
from .api import Api


def connect(cwd: Path, stack: str | None, progress: OnProgress) -> tuple[Api, PlatformInfo]:
    """Through `cluster.existing` or Pulumi's state. A teammate has neither, so then through kubectl's context."""
    try:
        config, name = load_settings(cwd, stack), stackfile.locate(cwd, stack).name
    except ConfigError:
        if stackfile.project_file(cwd) or not cwd.is_dir():
            raise
        if found := _current_context(None, progress):
            return found
        raise UsageError(
            f"found no cluster: there is no Pulumi.yaml in {cwd.absolute()} or above, and kubectl's context does not "
            "lead to exactly one tfeks stack. Choose that context and its namespace, use -C DIR, or start with "
            "`tfeks init`. For the runs of `tfeks run`, add --local."
        ) from None
    expected, outputs, kubeconfig = config.run.platform, {}, None
    if not config.cluster.existing:
        try:
            state = credentials.read_state(config.root, name)
        except Failure:
            if found := _current_context(expected, progress):
                return found
            if config.cluster.parked:
                raise credentials.Parked(name) from None
            raise
        # A stack that Pulumi knows is the user's own, so no colleague's of the same name may stand in for it.
        outputs, kubeconfig = state.outputs, state.kubeconfig()
    api = Api(credentials.load(config, kubeconfig), outputs.get("namespace") or expected.namespace)
    claim = outputs.get("persistent_volume_claim") or expected.claim
    if api.get(f"persistentvolumeclaims/{claim}") is None:
        raise credentials.not_deployed(name, f"the namespace {api.namespace} has no claim {claim}")
    return api, _own(_described(api), expected, name, api.namespace)


def _own(described: list[PlatformInfo], expected: PlatformInfo, name: str, namespace: str) -> PlatformInfo:
    """Without a suffix a stack has the namespace to itself, so it is this one whatever its program has called it."""
    named = [each for each in described if each.stack == expected.stack]
    if own := named or [each for each in described if not each.suffix]:
        return own[0]
    evidence = f"the namespace {namespace} has no ConfigMap tfeks-platform"
    if described:
        others = ", ".join(each.stack for each in described)
        evidence += f' of it, only of {others} (a program of your own passes stack="{expected.stack}" to `parse`)'
    raise credentials.needs_update(name, evidence)


def _described(api: Api) -> list[PlatformInfo]:
    found = api.items("configmaps", labelSelector=",".join(map("=".join, PLATFORM_SELECTOR.items())))
    return [PlatformInfo.from_json(each["data"][PLATFORM_FILE]) for each in found]


def _current_context(expected: PlatformInfo | None, progress: OnProgress) -> tuple[Api, PlatformInfo] | None:
    """Only if that cluster has the expected stack, or outside a project exactly one."""
    try:
        configuration, context = credentials.current_context(os.environ.get("KUBECONFIG") or "~/.kube/config")
        usual = context["context"].get("namespace") or Settings().cluster.namespace
        api = Api(configuration, expected.namespace if expected else usual)
        found = [each for each in _described(api) if not expected or each.stack == expected.stack]
    except Failure:
        return None
    if len(found) != 1:
        return None
    progress(Progress(f"Using the stack {found[0].stack} in kubectl's context {context['name']}."))
    return api, found[0]
