"""Refusals that involve more than one key."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from ..problems import Problem
from ..values import format_millicores, format_size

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


def requests_above_limits(key: str, resources: Any) -> Iterator[Problem]:
    for name, spell in (("cpu", format_millicores), ("memory", format_size)):
        request, limit = getattr(resources.requests, name), getattr(resources.limits, name)
        if request > limit:
            yield Problem(
                f"{key}.resources.requests.{name}",
                f"{spell(request)}, but the limit is {spell(limit)}. Raise limits.{name}, or lower the request.",
            )
