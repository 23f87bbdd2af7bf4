"""Which of Pulumi's keys are tfeks's: those under `tfeks:`, and some under the project's name."""

import difflib
import json
from collections.abc import Mapping
from typing import Any

from . import tree
from .fields import sections_in
from .models import Settings
from .problems import Problem, refuse

NAMESPACE = "tfeks:"


def sections(values: Mapping[str, Any], project: str, warnings: list[Problem]) -> dict[str, Any]:
    """`pulumi config set` files a key under the project's name, so those keys count too, and over `tfeks:`."""
    raw: dict[str, Any] = {}
    for key in sorted(values, key=lambda key: not key.startswith(NAMESPACE)):
        namespace, _, name = key.partition(":")
        if key.startswith(NAMESPACE):
            raw[name] = _decoded(name, values[key])
        elif namespace == project and name.partition(".")[0] in Settings.model_fields:
            value = _decoded(name, values[key])
            if is_ours(name, value):
                raw[name] = _overlaid(raw.get(name), value, [name], warnings)
            else:
                warnings.append(Problem(key, f"has no key of {NAMESPACE}{name}, so tfeks leaves it to your program."))
        elif name in Settings.model_fields and _misspelt(namespace):
            raise refuse(key, f"unknown key. Did you mean {NAMESPACE}{name}?")
    return raw


def is_ours(name: str, value: Any) -> bool:
    """Whether a key under the project's name is tfeks's. The user's own program may have a `storage` too."""
    section, _, dotted = name.partition(".")
    if section not in Settings.model_fields:
        return False
    given = [dotted.partition(".")[0]] if dotted else value if isinstance(value, dict) else ()
    model = next(sections_in(Settings.model_fields[section].annotation))
    return any(field.alias in given for field in model.model_fields.values())


def _decoded(name: str, value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip()[:1] == "{" else value
    except (ValueError, RecursionError):
        raise refuse(name, "is text that is not usable JSON. Write it as a YAML map.") from None


def _overlaid(base: Any, top: Any, keys: list[str], warnings: list[Problem]) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _overlaid(base.get(key), top[key], [*keys, key], warnings) for key in top}
    if base not in (None, "", top):
        warnings.append(Problem(tree.join(keys), f"is set under both {NAMESPACE} and the project's name, which wins."))
    return top


def _misspelt(namespace: str) -> bool:
    return difflib.SequenceMatcher(None, namespace.lower(), "tfeks").ratio() >= 0.8
