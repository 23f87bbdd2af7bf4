"""Putting our code around a function of Keras's or TensorFlow's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def around(plain: Callable[..., Any], wrapper: Callable[..., Any]) -> Any:
    """`wrapper` gets `plain`, and then the caller's arguments."""

    @functools.wraps(plain)
    def patched(*arguments: Any, **options: Any) -> Any:
        return wrapper(plain, *arguments, **options)

    with suppress(ValueError):  # Keras reads signatures without following `__wrapped__`. A built-in has none
        patched.__signature__ = inspect.signature(plain)  # type: ignore[attr-defined]
    patched.autograph_info__ = None  # type: ignore[attr-defined]  # or the script's tf.function would rewrite our code
    return patched


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """For good. A name that a new release has dropped is an error."""
    setattr(owner, name, around(getattr(owner, name), wrapper))
