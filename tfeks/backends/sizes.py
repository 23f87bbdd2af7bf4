"""The sizes of a stack's uploads, as this machine last saw them, so that the estimate can count them offline."""

import json
from contextlib import suppress
from pathlib import Path

from ..agent.storage import replace_file
from ..agent.volume import versions
from ..config import stackfile
from .base import LOCAL_DATA


def _folder(cwd: Path, stack: str | None) -> Path | None:
    """It stands for a volume that has only its catalog."""
    if not stackfile.project_file(cwd):
        return None
    located = stackfile.locate(cwd, stack)
    return located.root / ".tfeks/stacks" / located.file.stem


def remember(cwd: Path, stack: str | None, uploads: versions.Summaries) -> None:
    with suppress(OSError):  # as in a read-only checkout
        if folder := _folder(cwd, stack):
            replace_file(
                folder / versions.CATALOG, json.dumps({"format": versions.FORMAT, "uploads": uploads}).encode()
            )


def recall(cwd: Path, stack: str | None) -> versions.Summaries:
    """With those of the local volume, where the stack has none of that path."""
    with suppress(OSError):
        if folder := _folder(cwd, stack):
            return versions.catalog(folder.parents[2] / LOCAL_DATA) | versions.catalog(folder)
    return {}
