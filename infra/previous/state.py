"""The stack as the last update left it."""

from functools import lru_cache
from typing import Any

from tfeks.config import PlatformInfo
from tfeks.manifests import Manifest
from tfeks.manifests.team import PLATFORM_FILE

from .. import migrations
from ..objects import address
from . import engine
from .aws_state import AwsState
from .pinned import Pinned

_EKS_PROVIDER = "tfeks:index:Cluster$pulumi:providers:kubernetes::cluster"


class Previous:
    """Outputs are stored only at the end of an update. The resources include those of one that failed halfway."""

    def __init__(self, outputs: dict[str, Any], resources: dict[str, Any]) -> None:
        self.outputs = outputs
        self.pinned = Pinned.of(migrations.pinned(outputs))
        ours = [(each["type"], each.get("outputs", {})) for urn, each in resources.items() if "tfeks:index:" in urn]
        self.aws = AwsState(ours)

        # Kubernetes objects, as they were submitted, by `address`.
        self.objects: list[Manifest] = [each["__inputs"] for _, each in ours if "__inputs" in each]
        self.jobs, self.config_maps = (
            {address(each): each for each in self.objects if each.get("kind") == kind} for kind in ("Job", "ConfigMap")
        )
        described = (each.get("data", {}).get(PLATFORM_FILE) for each in self.config_maps.values())
        self.platform = next(map(PlatformInfo.from_json, filter(None, described)), None)
        # From the provider, because a program need not export it.
        providers = (each["outputs"] for urn, each in resources.items() if urn.endswith(_EKS_PROVIDER))
        self.kubeconfig: str | None = next((each.get("kubeconfig") for each in providers), None)


def read_previous() -> Previous:
    """Read once, by the first component, so that all see the state as it was before this update changed it."""
    return _read(engine.connection())


@lru_cache(maxsize=1)
def _read(_connection: object) -> Previous:
    return Previous(engine.stack_outputs(), engine.resources())
