"""Fills in the variables that tfeks sets, where no shell would."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_REFERENCE = re.compile(r"(?<!\$)\$(?:(\w+)|\{(\w+)\}|\((\w+)\))", re.ASCII)


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """Replaces $X, ${X} and $(X) in all text within `value`, if X is one of `variables`."""
    if isinstance(value, dict):
        return {key: expand(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, variables) for item in value]
    if isinstance(value, str):
        return _REFERENCE.sub(lambda match: variables.get(match[1] or match[2] or match[3], match[0]), value)
    return value


def shell_text_index(command: Sequence[str]) -> int | None:
    """Which word is the text that a shell runs, in a command like `sh -c TEXT`."""
    shell = next((at for at, word in enumerate(command) if os.path.basename(word) in SHELLS), len(command))
    options = (at for at in range(shell + 1, len(command) - 1) if re.fullmatch(r"-[a-z]*c[a-z]*", command[at]))
    return next((at + 1 for at in options), None)


def expand_command(command: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """A shell expands its own text, and minds the quotes as it does."""
    skipped = shell_text_index(command)
    return [word if at == skipped else expand(word, variables) for at, word in enumerate(command)]
