"""What the last update decided, read back from the stack's output `pinned`.

Configuration alone cannot tell whose file system an id names, which zones were taken or who made the cluster.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pulumi

from tfeks.config import Config
from tfeks.config.platform import Existing

from ..refusal import Refusal


@dataclass(frozen=True)
class Pinned:
    """The defaults describe a stack with no history."""

    volume: str | None = None  # a file system's id, or a `claim_id`
    made: bool = False  # the volume is one of the stack's resources
    deletable: bool = False  # Pulumi deletes it as soon as the program stops declaring it
    region: str | None = None
    zones: Sequence[str] = ()
    gpu_zone: str | None = None
    pool_zones: Mapping[str, str] = field(default_factory=dict)  # the first zone of each named pool
    parked: bool = False
    creator: str | None = None  # the principal that EKS made an admin
    owner: str | None = None  # the person whose next stack of this name may reuse the file system
    found: bool = False  # the volume is a retained file system that was found by its tags
    cluster_name: str | None = None
    version: str | None = None  # the Kubernetes version that `addons` were chosen for
    addons: Mapping[str, str] = field(default_factory=dict)
    bucket_regions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Pinned":
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})


def claim_id(config: Config, existing: Existing) -> str:
    """Identifies a claim by every setting whose change would replace it."""
    storage = config.storage
    kind = f"{storage.storage_class or 'default class'}, {storage.access_mode}"
    return f"claim {config.cluster.namespace}/{config.run.platform.claim} ({kind}) on {existing.context}"


def _keeps_volume(config: Config, before: Pinned) -> bool:
    storage = config.storage
    if existing := config.cluster.existing:
        return before.volume == claim_id(config, existing) and before.made == (not storage.claim_name)
    if before.region != config.region:
        return False
    # Without an id, `file_system.choose` keeps the stack's own file system, and reports leaving any other.
    return storage.file_system_id in (None, before.volume)


def check_volume(config: Config, before: Pinned) -> None:
    """`onDestroy: delete` is for `pulumi destroy`, but Pulumi would also apply it to an edit of the stack file."""
    if before.volume is None or _keeps_volume(config, before):
        return
    existing = config.cluster.existing
    if existing and not config.storage.claim_name and before.made:
        old, new = (re.sub(r" \(.*?\)", "", each, count=1) for each in (before.volume, claim_id(config, existing)))
        if old == new:
            fix = "Undo the change, or get a new claim by also changing cluster.namespace."
            raise Refusal("storage", f"Kubernetes cannot change the class or access mode of {before.volume}. {fix}")
    if before.deletable:
        raise Refusal(
            "storage.onDestroy",
            f"was delete at the last update, so this change would delete {before.volume} and the runs on it. "
            "To keep them, undo the change, run `pulumi up` with onDestroy: retain, and then make it again. "
            "To lose them, run `pulumi destroy` first.",
        )
    warn_detached(before.volume)


def warn_detached(volume: str) -> None:
    pulumi.log.warn(f"storage: the stack stops using {volume}. It is kept, with the runs on it, and still bills.")
