"""A command that was typed after `--`, as keys of `training`, and which of a stack's keys still apply to it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..flags import reading
from ..problems import refuse

_OF_THE_FOLDER = ("name", "image", "setup", "requirements", "env")
_OF_THE_SCRIPT = (
    *("strategy", "exact", "nccl", "parameterServer", "chief", "evaluator", "successPolicy"),
    *("hyperparameters", "hyperparameterFlags", "sweep", "search", "resumeFrom"),
)
_OF_NO_EFFECT = ("--", "--frozen", "--locked", "--no-dev", "--no-sync", "--quiet", "-q")


def command(words: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """The words, and the extras of `uv run`. That itself is dropped: tfeks installs the lock, and images have no uv."""
    if list(words[:2]) != ["uv", "run"]:
        return list(words), ()
    rest, extras = list(words[2:]), []
    while rest and rest[0].startswith("-") and rest[0] != "-m":
        option, _, value = rest.pop(0).partition("=")
        if option == "--extra" and (value or rest):
            extras.append(value or rest.pop(0))
        elif option not in _OF_NO_EFFECT:
            fix = "Leave it out, and name what it installs in training.requirements."
            raise refuse("training.command", f"tfeks does the work of `uv run` itself, but not with {option}. {fix}")
    is_python = bool(rest) and (rest[0] == "-m" or rest[0].endswith(".py"))
    return [*["python"] * is_python, *rest], tuple(extras)


def stack_keys(training: Any, root: Path, folder: Path, words: Sequence[str]) -> tuple[Any, bool]:
    """The keys for running `words` on `folder`, and whether that is the stack's own script.

    Keys that say where and how long a run goes always apply. Those about other code do not.
    """
    if not isinstance(training, dict | None):
        return training, False
    keys = dict(training or {})
    source = keys.get("source")
    same_folder = isinstance(source, str) and (root / os.path.expanduser(source)).resolve() == folder.resolve()
    same_script = same_folder and _program(keys.get("command") or "train.py") == _program(words)
    _drop(keys, () if same_script else _OF_THE_SCRIPT if same_folder else (*_OF_THE_FOLDER, *_OF_THE_SCRIPT))
    typed = reading.typed_names(words, "hydra") | reading.typed_names(words, "argparse")
    for section in ("hyperparameters", "sweep"):
        if isinstance(given := keys.get(section), dict):
            keys[section] = {name: value for name, value in given.items() if name.replace("-", "_") not in typed}
    if isinstance(worker := keys.get("worker"), dict):
        keys["worker"] = worker = dict(worker)
        # With `gpus: 0` the cluster may have none.
        _drop(worker, ["command", *([] if same_script else ["replicas", *["gpus"] * bool(worker.get("gpus"))])])
    return keys | {"source": source if same_folder else os.path.relpath(folder, root)}, same_script


def _drop(keys: dict[str, Any], names: Sequence[str]) -> None:
    for name in names:
        keys.pop(name, None)


def _program(command: Any) -> str:
    text = " ".join(map(str, command)) if isinstance(command, list | tuple) else str(command)
    found = re.search(r"(?<=-m )\S+|\S+\.(?:py|sh)\b", text)
    return os.path.normpath(found[0] if found else text.strip().partition(" ")[0])
