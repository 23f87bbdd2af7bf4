"""This worker's devices and its variables' copies on them, on whichever backend Keras has."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, Protocol

import keras


class Replicas(Protocol):
    devices: list[Any]  # this worker's
    count: int  # over all workers

    def enter_scope(self) -> None: ...

    def gather(self, numbers: list[int]) -> Any:
        """A row from each worker."""


BACKEND = f"{__package__}.on_{keras.backend.backend()}"
_own = importlib.import_module(f"{BACKEND}.devices")
replicas: Callable[[], Replicas] = _own.replicas
copies: Callable[[Any], list[Any]] = _own.copies  # of a variable, each with `assign` and `numpy`
value_of: Callable[[Any], Any] = _own.value_of  # a variable, which later steps leave as it is
new_variable: Callable[[Any], Any] = _own.new_variable
global_seed: Callable[[], int | None] = _own.global_seed
