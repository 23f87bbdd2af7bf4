"""Refusals that involve more than one key."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from ..problems import Problem

Spec = TypeVar("Spec")
Check = Callable[[Spec], Iterator[Problem]]


class Checks(Generic[Spec]):
    def __init__(self) -> None:
        self._checks: list[tuple[tuple[str, ...], Check[Spec]]] = []

    def reads(self, *keys: str) -> Callable[[Check[Spec]], None]:
        return lambda check: self._checks.append((keys, check))

    def problems(self, spec: Spec, broken: list[str]) -> Iterator[Problem]:
        """Runs each check that reads none of the `broken` keys, for which `spec` holds mere defaults."""
        for reads, check in self._checks:
            if not any(key.startswith(path) or path.startswith(key) for key in reads for path in broken):
                yield from check(spec)
