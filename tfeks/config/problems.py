"""What is wrong with a configuration, and how it is worded."""

import difflib
import json
from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class ConfigError(Exception):
    """Every problem found, one per line."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def refuse(path: str, message: str) -> ConfigError:
    return ConfigError(Problem(path, message))


def show(value: object) -> str:
    """A value as the user might have typed it, on one short line."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "..."


def nearest(word: str, known: Iterable[str]) -> str | None:
    folded = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower().replace("_", "")[:80], folded, n=1)
    return folded[matches[0]] if matches else None


def unknown_key(key: str, known: Iterable[str]) -> str:
    names = list(known)
    match = nearest(key, names)
    return f"unknown key. Did you mean {match}?" if match else f"unknown key. Use one of: {', '.join(names)}."
