"""Finds a stack's cluster, and the description of the platform that the stack keeps there."""

import os
from pathlib import Path

from ...config import ConfigError, PlatformInfo, stackfile
from ...config.loading import load_settings
from ...config.models import Settings
from ...errors import Failure, PassphraseNeeded
from ...manifests.team import PLATFORM_FILE, PLATFORM_SELECTOR
from ..base import OnProgress, Progress
from . import credentials
from .api import Api


def connect(cwd: Path, stack: str | None, progress: OnProgress) -> tuple[Api, PlatformInfo]:
    """Through `cluster.existing` or Pulumi's state. A teammate has neither, so then through kubectl's context."""
    try:
        config, name = load_settings(cwd, stack), stackfile.locate(cwd, stack).name
    except ConfigError:
        if not stackfile.project_file(cwd) and (found := _current_context(None, progress)):
            return found
        raise
    expected = config.run.platform
    try:
        outputs = {} if config.cluster.existing else credentials.stack_outputs(config.root, name)
    except Failure as error:
        # A stack that Pulumi knows and has not deployed is the user's own, and no colleague's of the same name.
        is_own = isinstance(error, PassphraseNeeded | credentials.Parked) or credentials.NO_OUTPUTS in str(error)
        if not is_own and (found := _current_context(expected, progress)):
            return found
        if not is_own and config.cluster.parked:
            raise credentials.Parked(name) from None
        raise
    api = Api(credentials.load(config, outputs.get("kubeconfig")), outputs.get("namespace") or expected.namespace)
    claim = outputs.get("persistent_volume_claim") or expected.claim
    if api.get(f"persistentvolumeclaims/{claim}") is None:
        raise credentials.not_deployed(name, f"the namespace {api.namespace} has no claim {claim}")
    described = _described(api)
    own = [each for each in described if each.stack == expected.stack] or [
        each for each in described if not each.suffix
    ]
    # The first release kept no description, and gave no name a suffix.
    return api, own[0] if own else expected.model_copy(
        update={"namespace": api.namespace, "claim": claim, "suffix": ""}
    )


def _described(api: Api) -> list[PlatformInfo]:
    found = api.items("configmaps", labelSelector=",".join(map("=".join, PLATFORM_SELECTOR.items())))
    return [PlatformInfo.model_validate_json(each["data"][PLATFORM_FILE]) for each in found]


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
