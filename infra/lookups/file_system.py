"""Which file system the stack uses. docs/guides/data.md gives the rules."""

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi

from tfeks.catalog.identities import OWNER_TAG
from tfeks.config.platform import Storage

from ..previous.aws_state import AwsState
from ..previous.pinned import Pinned, warn_detached
from ..refusal import Refusal
from . import aws

_USE = "pulumi config set --path storage.fileSystemId"


@dataclass(frozen=True)
class Choice:
    reused: str | None = None  # None: the file system is one of the stack's resources
    deletable: bool = False
    found: bool = False  # by its tags


def choose(storage: Storage, before: Pinned, state: AwsState, tags: Mapping[str, str], owner: str) -> Choice:
    own = state.own_file_system or (before.volume if before.made else None)
    if given := storage.file_system_id:
        # The stack's own file system stays declared when its id is given, so nothing changes.
        return Choice() if given == own else Choice(given)
    deletable = storage.on_destroy == "delete"
    if own:
        return Choice(deletable=deletable)
    found = before.volume if before.found else _retained(tags, owner, state.mounted_file_system or before.volume)
    if before.volume not in (None, found):
        warn_detached(str(before.volume))
    if found and deletable:
        pulumi.log.warn(
            f"storage.onDestroy: delete does not apply to {found}, which an earlier stack created. "
            f"After `pulumi destroy`, run `aws efs delete-file-system --file-system-id {found}`."
        )
    return Choice(found, found=True) if found else Choice(deletable=deletable)


def _retained(tags: Mapping[str, str], owner: str, current: str | None) -> str | None:
    """The file system that an earlier stack of this name and owner has left, if there is one."""
    tagged = aws.file_systems(tags)
    if current in tagged:
        return current
    owners = {name: each.get(OWNER_TAG) for name, each in tagged.items() if not aws.is_mounted(name)}
    candidates = [name for name, tag in owners.items() if tag in (owner, None)]
    if len(candidates) > 1:
        raise Refusal(
            "storage.fileSystemId",
            f"is not set, and earlier stacks of this name left {len(candidates)} file systems: "
            f"{', '.join(candidates)}. Choose one with `{_USE} ID`. `tfeks doctor` shows their sizes and ages.",
        )
    if not candidates:
        for name, tag in owners.items():
            pulumi.log.warn(
                f"storage: {name} was left by a stack of this name, but it belongs to {tag} and you are {owner}, "
                f"so this stack gets a new, empty file system. To use that one instead, run `{_USE} {name}`."
            )
        return None
    (name,) = candidates
    message = f"storage: reusing {name}, with the runs on it, which an earlier stack of this name left."
    if owners[name] is None:
        message += " It names no owner. If it is someone else's, stop and give your stack another name."
    pulumi.log.warn(message)
    return name
