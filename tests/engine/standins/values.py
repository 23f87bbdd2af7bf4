"""Property values as the engine sends them: JSON, with markers for secrets, unknowns and references."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.rpc import UNKNOWN, _special_resource_sig, _special_secret_sig, _special_sig_key

KeyPath = tuple[str | int, ...]


def decode(struct: Struct) -> dict:
    return _whole_numbers(MessageToDict(struct))


def encode(values: dict) -> Struct:
    return ParseDict(values, Struct())


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return _map(_whole_numbers, value)


def _map(function, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items() if item is not None}
    return [function(item) for item in value] if isinstance(value, list) else value


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_special_sig_key) == _special_secret_sig


def plain(value: Any) -> Any:
    """`value` with its secrets in the clear."""
    return plain(value.get("value")) if is_secret(value) else _map(plain, value)


def masked(value: Any) -> Any:
    return "[secret]" if is_secret(value) else _map(masked, value)


def with_secrets_of(model: Any, value: Any) -> Any:
    """`value`, secret wherever `model` is."""
    if is_secret(model):
        return {_special_sig_key: _special_secret_sig, "value": value}
    if isinstance(model, dict) and isinstance(value, dict):
        return {key: with_secrets_of(model.get(key), item) for key, item in value.items()}
    if isinstance(model, list) and isinstance(value, list):
        return [*map(with_secrets_of, model, value), *value[len(model) :]]
    return value


def has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_unknown, value.values() if isinstance(value, dict) else value))
    return value == UNKNOWN


def reference(urn: str, identifier: str) -> dict:
    """A reference to a resource; an empty id means that it is not known yet."""
    return {_special_sig_key: _special_resource_sig, "urn": urn, "id": identifier}


def at(value: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def differences(old: Any, new: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Each place where two plain values differ, as (path, ADD or DELETE or UPDATE)."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif old != new and not (old in (None, [], {}) and new in (None, [], {})):
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"
