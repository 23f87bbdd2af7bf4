"""What the last update decided, read back from the stack's own outputs.

Configuration alone cannot tell whose file system an id names, which zones were taken or who made the cluster.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import pulumi

from tfeks.config import Config, ConfigError
from tfeks.config.platform import Existing
from tfeks.config.problems import refuse

OUTPUT = "pinned"


@dataclass(frozen=True)
class Pinned:
    """The defaults describe a stack with no history."""

    volume: str | None = None  # a file system's id, or a `claim_id`
    made: bool = False  # the volume is one of the stack's resources
    deletable: bool = False  # Pulumi deletes it as soon as the program stops declaring it
    region: str | None = None
    zones: Sequence[str] = ()
    gpu_zone: str | None = None
    creator: str | None = None  # the principal that EKS made an admin


def _last_update() -> dict[str, Any]:
    # A StackReference would answer too late to decide which resources exist.
    name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    return pulumi.runtime.invoke("pulumi:pulumi:readStackOutputs", {"name": name}).value or {}


def recall(config: Config) -> Pinned:
    """The last update's choices. Refuses a `config` that would delete its volume."""
    stored = _last_update().get("outputs", {}).get(OUTPUT, {})
    before = Pinned(**{field.name: stored[field.name] for field in fields(Pinned) if field.name in stored})
    _check_volume(config, before)
    return before


@contextmanager
def refusing() -> Iterator[None]:
    """Reports a `ConfigError` without a traceback. No failure costs the stack its outputs."""
    try:
        yield
    except Exception as error:
        # Pulumi stores whatever a failed program has exported, even if that is nothing.
        last = _last_update()
        for name, value in last.get("outputs", {}).items():
            pulumi.export(name, pulumi.Output.secret(value) if name in last["secretOutputNames"] else value)
        if isinstance(error, ConfigError):
            raise pulumi.RunError(str(error)) from None
        raise


def claim_id(config: Config, existing: Existing) -> str:
    """Holds every setting that cannot change without a new claim."""
    storage = config.storage
    kind = f"{storage.storage_class or 'default class'}, {storage.access_mode}"
    return f"claim {config.cluster.namespace}/{config.run.platform.claim} ({kind}) on {existing.context}"


def _keeps_volume(config: Config, before: Pinned) -> bool:
    storage = config.storage
    if existing := config.cluster.existing:
        return before.volume == claim_id(config, existing) and before.made == (not storage.claim_name)
    if before.region != config.region:
        return False
    return storage.file_system_id == before.volume if storage.file_system_id else before.made


def _check_volume(config: Config, before: Pinned) -> None:
    """`onDestroy: delete` is for `pulumi destroy`, but Pulumi would also apply it to an edit of the stack file."""
    if before.volume is None or _keeps_volume(config, before):
        return
    existing = config.cluster.existing
    if existing and not config.storage.claim_name and before.made:
        old, new = (re.sub(r" \(.*?\)", "", each, count=1) for each in (before.volume, claim_id(config, existing)))
        if old == new:
            fix = "Undo the change, or get a new claim by also changing cluster.namespace."
            raise refuse("storage", f"Kubernetes cannot change the class or access mode of {before.volume}. {fix}")
    if before.deletable:
        raise refuse(
            "storage.onDestroy",
            f"was delete at the last update, so this change would delete {before.volume} and the runs on it. "
            "To keep them, undo the change, run `pulumi up` with onDestroy: retain, and then make it again. "
            "To lose them, run `pulumi destroy` first.",
        )
    pulumi.log.warn(f"storage: the stack lets go of {before.volume}. It stays, with the runs on it, and still bills.")
