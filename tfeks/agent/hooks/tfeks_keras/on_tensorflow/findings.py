"""Yes-or-no facts about a model that only the check can find out, such as whether an added loss is a sum or a mean.

A step reads them as it runs, so it need not be traced again, which the script's own tf.function would not do.
"""

from __future__ import annotations

from typing import Any

from .devices import replicas

_places: dict[Any, int] = {}


def _place(key: Any) -> int:
    return int(_places.setdefault(key, len(_places)) % replicas().findings.shape[0])


def read(key: Any) -> Any:
    return replicas().findings[_place(key)]


def write(found: dict[Any, bool]) -> bool:
    """Whether any is news."""
    before = replicas().findings.numpy()
    after = before.copy()
    after[[_place(key) for key in found]] = list(found.values())
    replicas().findings.assign(after)
    return bool((before != after).any())
