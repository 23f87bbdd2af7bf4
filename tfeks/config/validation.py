"""Checks each key by itself, and turns pydantic's errors into problems that name the key and the fix."""

import copy
from typing import Any, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from . import tree
from .fields import Section, sections_in
from .models import Settings
from .namespaces import NAMESPACE
from .problems import ConfigError, Problem, show, unknown_key

_EXPECTED = {
    "model_type": "is not a map of keys to values.",
    "dict_type": "is not a map of keys to values.",
    "tuple_type": "is not a list. Write it like [a, b].",
    "too_short": "is empty. Give at least one value, or remove the key.",
}


def settings(raw: dict[str, Any]) -> tuple[Settings, list[Problem]]:
    """Bad keys are reported and dropped, so that the checks across keys can run on the rest."""
    try:
        return Settings.model_validate(raw), []
    except ValidationError as error:
        errors = error.errors()
    rest = copy.deepcopy(raw)
    for detail in errors:
        _drop(rest, detail["loc"][: -1 if detail["type"] == "missing" else None])
    # A list whose only item is bad is also reported as empty.
    problems = [_problem(d) for d in errors if d["type"] != "too_short" or not d["input"]]
    try:
        return Settings.model_validate(rest), problems
    except ValidationError:  # a required key was among them
        raise ConfigError(*problems) from None


def _drop(raw: dict[str, Any], keys: tuple[int | str, ...]) -> None:
    first, *rest = keys
    if rest and rest != ["[key]"] and isinstance(raw.get(str(first)), dict):
        _drop(raw[str(first)], tuple(rest))
    else:
        raw.pop(str(first), None)


def _problem(detail: ErrorDetails) -> Problem:
    keys = [key for key in detail["loc"] if key != "[key]"]
    if "[key]" in detail["loc"] and "secretEnv" in keys:  # a bad name may be NAME=VALUE
        keys = keys[:-1]
    path = tree.join(keys)
    if detail["type"] == "extra_forbidden":
        if len(keys) == 1 and "." in path:
            return Problem(NAMESPACE + path, "is one key with dots in it. Set it with `pulumi config set --path`.")
        known = [field.alias or "" for field in _section_at(keys[:-1]).model_fields.values()]
        return Problem(path if len(keys) > 1 else NAMESPACE + path, unknown_key(str(keys[-1]), known))
    if detail["type"] == "missing":
        return Problem(path, "is required. Add it.")
    return Problem(path, reason(detail, secret=len(keys) == 1 or "secretEnv" in keys or "notify" in keys))


def reason(detail: ErrorDetails, *, secret: bool = False) -> str:
    text = _EXPECTED.get(detail["type"]) or str(detail.get("ctx", {}).get("error") or f"is wrong: {detail['msg']}.")
    return text if secret else f"{show(detail['input'])} {text}"


def _section_at(keys: list[int | str]) -> type[Section]:
    section: type[Section] = Settings
    for key in (rest := iter(keys)):
        if isinstance(key, str):
            field = next(field for field in section.model_fields.values() if field.alias == key)
            section = next(sections_in(field.annotation))
            if get_origin(field.annotation) is dict:
                next(rest)  # the user's name for the entry
    return section
