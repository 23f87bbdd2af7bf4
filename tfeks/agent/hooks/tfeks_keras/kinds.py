"""Recognising a framework's values without importing it, as a script on JAX may not have TensorFlow."""

from __future__ import annotations

from typing import Any


def is_a(value: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(value).__mro__)


def is_tensor(value: Any) -> bool:
    """One that has its numbers."""
    return type(value).__name__ in ("EagerTensor", "ArrayImpl")


def is_dataset(value: Any) -> bool:
    return is_a(value, "DatasetV2")
