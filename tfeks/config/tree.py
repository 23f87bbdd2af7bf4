"""Paths and size checks for unparsed configuration: nested dicts, lists and scalars."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from . import limits
from .problems import refuse


def join(keys: Sequence[str | int]) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
    return path if path.isprintable() else ascii(path)[1:-1]


def leaves(value: Any, keys: tuple[str | int, ...] = ()) -> Iterator[tuple[str, Any]]:
    return ((join(path), leaf) for path, leaf in _walk(value, keys))


def _walk(value: Any, keys: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if len(keys) > limits.DEPTH:
        raise refuse(join(keys[:3]), f"is nested more than {limits.DEPTH} deep. Flatten it.")
    if isinstance(value, dict | list | tuple) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*keys, key))
    else:
        yield keys, value


def check_plain(raw: dict[str, Any]) -> None:
    """Refuses what is too large, and what JSON cannot carry to a script."""
    for count, (path, value) in enumerate(leaves(raw)):
        if count == limits.VALUES:
            raise refuse(path, f"the configuration has more than {count} values. Move data into `source`.")
        if isinstance(value, float) and not math.isfinite(value):
            raise refuse(path, "is not a JSON number. Put it in quotes.")
        if isinstance(value, str) and not value.isascii() and value != value.encode(errors="replace").decode():
            raise refuse(path, "is not valid Unicode. Type it again.")


def check_colons(raw: dict[str, Any]) -> None:
    """YAML reads `{lr:1}` as the key "lr:1" with no value, and a script would go on with its default."""
    for keys, value in _walk(raw, ()):
        if value is None and ":" in str(keys[-1])[:-1]:
            path = join((*keys[:-1], str(keys[-1]).partition(":")[0]))  # the rest may be a secret
            raise refuse(path, "runs into its value. Put a space after the colon.")
