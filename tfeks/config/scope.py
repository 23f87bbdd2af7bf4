"""What a key of `training` is part of: the run's id, a retry, and the pods. Each key declares that on its field."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo

from .fields import Section


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Goes into the field's `Annotated` type. On a section it holds for all of that section's keys.

    `id`: whether the key decides the result. True hashes its value under its own name, unless that is the default,
    which must therefore never change. A key that is hashed in another form names the entries of `Run.settings` that
    manifests/identity.py makes of it.

    `retry`: whether `tfeks retry` gets the key back from run.json's `keys`. True stores the value, even a default.
    A function of the key's section gives what to store instead. `Run.settings` come back in any case.

    `pods`: whether `pulumi up` replaces the run's Job when the user changes the key.
    """

    id: bool | tuple[str, ...]
    retry: bool | Callable[[Any], Any]
    pods: bool

    def __post_init__(self) -> None:
        if self.id is True and not self.retry:
            raise TypeError("a retry would lose this key and keep the id. With id=True, declare retry=True.")


class ScopedSection(Section):
    """Each field has a `Scope`, or is another such section."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        for name, field in cls.model_fields.items():
            if not _scope(field) and not _holds(field, ScopedSection):
                raise TypeError(
                    f"{cls.__name__}.{name} does not say what it is part of. "
                    "Give it the type Annotated[..., Scope(id=..., retry=..., pods=...)]."
                )

    @classmethod
    def scopes(cls) -> dict[str, Scope]:
        """By the key's path, such as `worker.gpus`."""
        found = {}
        for field in cls.model_fields.values():
            if scope := _scope(field):
                found[str(field.alias)] = scope
            else:
                inner: Any = field.annotation
                found |= {f"{field.alias}.{path}": each for path, each in inner.scopes().items()}
        return found

    def id_settings(self) -> dict[str, Any]:
        """The keys with `id=True` that are not at their default, by path."""
        hashed = tuple(f"{path}." for path, scope in self.scopes().items() if scope.id is True)
        defaults = dict(_values(type(self)()))
        return {
            path: value
            for path, value in _values(self)
            # As JSON, because 1, 1.0 and true are equal in Python.
            if f"{path}.".startswith(hashed) and _json(value) != _json(defaults[path])
        }

    def retry_keys(self) -> dict[str, Any]:
        """With the defaults filled in, so that a retry keeps a value whose default has changed since."""
        dumped, keys = self.model_dump(mode="json", by_alias=True, exclude_none=True), {}
        for alias, value, scope in self._declarations():
            if scope is None:
                keys[alias] = value.retry_keys()
            elif callable(scope.retry):
                keys[alias] = scope.retry(self)
            elif scope.retry and alias in dumped:
                keys[alias] = dumped[alias]
        return keys

    def pod_settings(self) -> dict[str, Any]:
        """What the user has set. Jobs store a digest of it, and an upgrade may add or change defaults."""
        written = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {
            alias: written[alias] if scope else value.pod_settings()
            for alias, value, scope in self._declarations()
            if alias in written and (scope.pods if scope else value.pod_settings() or not written[alias])
        }

    def _declarations(self) -> Iterator[tuple[str, Any, Scope | None]]:
        for name, field in type(self).model_fields.items():
            yield str(field.alias), getattr(self, name), _scope(field)


def _scope(field: FieldInfo) -> Scope | None:
    return next((each for each in field.metadata if isinstance(each, Scope)), None)


def _holds(field: FieldInfo, kind: type) -> bool:
    return kind in getattr(field.annotation, "__mro__", ())


def _values(section: Section) -> Iterator[tuple[str, Any]]:
    """Key by key within sections too, so that a key that is added to one changes no id."""
    dumped = section.model_dump(mode="json", by_alias=True)
    for name, field in type(section).model_fields.items():
        if _holds(field, Section):
            yield from ((f"{field.alias}.{path}", value) for path, value in _values(getattr(section, name)))
        else:
            yield str(field.alias), dumped[str(field.alias)]


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
