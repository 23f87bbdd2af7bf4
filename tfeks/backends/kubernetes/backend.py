"""A stack's cluster as a backend."""

from functools import partial
from pathlib import Path

from ...config import stackfile
from ...config.loading import load_settings
from ..base import OnProgress
from . import credentials, jobs, tensorboard, transfer
from .api import Api


class KubernetesBackend:
    start_command = "pulumi up"

    def __init__(self, cwd: Path, stack: str | None, progress: OnProgress) -> None:
        """Finds the cluster in `cluster.existing`, or else in the stack's outputs."""
        config, name = load_settings(cwd, stack), stackfile.locate(cwd, stack).name
        outputs = {} if config.cluster.existing else credentials.stack_outputs(config.root, name)
        namespace = outputs.get("namespace") or config.cluster.namespace
        claim = outputs.get("persistent_volume_claim") or config.run.platform.claim
        platform = config.run.platform.model_copy(update={"namespace": namespace, "claim": claim})
        self._api = Api(credentials.load(config, outputs.get("kubeconfig")), namespace)
        if self._api.get(f"persistentvolumeclaims/{claim}") is None:
            raise credentials.not_deployed(name, f"the namespace {namespace} has no claim {claim}")
        self.tensorboard = partial(tensorboard.serve, self._api, progress=progress)
        self._volume = transfer.RemoteVolume(partial(transfer.connect, platform, self._api, progress))

    def active_runs(self) -> dict[str, jobs.Job]:
        return jobs.find(self._api)

    def volume(self, *, fail_fast: bool = False) -> transfer.RemoteVolume:
        self._volume.fail_fast = fail_fast
        return self._volume

    def close(self) -> None:
        self._volume.close()
