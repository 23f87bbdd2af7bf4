"""A command as a task runs it: with tfeks's variables filled in, and with pipes that hide no failure."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

SHELLS = ("sh", "bash", "dash", "ash", "zsh")
NO_PIPEFAIL = "has a pipe, but the image has no shell that reports a failure before one. Add bash, or remove the pipe"
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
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


def with_pipefail(command: Sequence[str], path: str | None) -> list[str] | None:
    """A shell's text, changed to fail when any program of a pipe does. None if no shell on `path` can do that."""
    words, at = list(command), shell_text_index(command)
    if at is None or not _PIPE.search(words[at]):
        return words
    shell = next(place for place, word in enumerate(words) if os.path.basename(word) in SHELLS)
    words[at] = f"set -o pipefail; {words[at]}"
    for choice in ([words[shell]], ["bash", "--posix", "-O", "xpg_echo"]):  # dash lacks it; bash can act like dash
        if program := shutil.which(choice[0], path=path):
            trial = subprocess.run([program, *choice[1:], "-c", "set -o pipefail"], capture_output=True)
            if trial.returncode == 0:
                return [*words[:shell], *choice, *words[shell + 1 :]]
    return None


def expand_command(command: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """A shell expands its own text, and minds the quotes as it does."""
    skipped = shell_text_index(command)
    return [word if at == skipped else expand(word, variables) for at, word in enumerate(command)]
