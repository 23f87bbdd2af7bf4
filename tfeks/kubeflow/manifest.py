"""A manifest whose fields are taken out one by one, so that whatever remains at the end can be listed."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ..config import goyaml, tree, values
from ..config.pod_template import Keys
from ..config.problems import ConfigError, Problem, refuse
from ..text import line

KINDS = ("TFJob", "PyTorchJob", "MPIJob")
T = TypeVar("T")


class Fields:
    """A map in the manifest. No note or error quotes a value, which may be a secret."""

    def __init__(self, rest: Any, keys: Keys, notes: list[Problem]) -> None:
        self.keys, self.notes = keys, notes
        if not isinstance(rest, dict):
            raise self.error("is not a map of keys to values.")
        self.rest: dict[str, Any] = rest

    def note(self, message: str, *keys: str | int) -> None:
        self.notes.append(Problem(tree.join((*self.keys, *keys)), message))

    def error(self, message: str, *keys: str | int) -> ConfigError:
        return refuse(tree.join((*self.keys, *keys)), message)

    def take(self, key: str, parse: Callable[[Any], T]) -> T | None:
        value = self.rest.pop(key, None)
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise self.error(str(error), key) from None

    def text(self, key: str) -> str:
        return self.take(key, values.text) or ""

    def within(self, key: str) -> "Fields":
        return Fields(self.rest.get(key) or {}, (*self.keys, key), self.notes)

    def each(self, key: str) -> list["Fields"]:
        items = self.rest.get(key) or []
        if not isinstance(items, list):
            raise self.error("is not a list.", key)
        return [Fields(item or {}, (*self.keys, key, at), self.notes) for at, item in enumerate(items)]

    def drop(self, key: str, reason: str) -> None:
        if self.rest.pop(key, None) not in (None, {}, [], ""):
            self.note(f"left out: {reason}", key)

    def drop_all(self, reason: str) -> None:
        self.rest.clear()
        self.note(f"left out: {reason}")

    def remaining(self) -> Iterator[str]:
        return (path for path, value in tree.leaves(self.rest, self.keys) if value not in (None, {}, []))


def read(path: Path, notes: list[Problem]) -> Fields:
    """The file's one job. Other objects in it are listed in `notes`."""
    objects = []
    for document in goyaml.read_manifests(path):
        listed = document.get("items") if isinstance(document, dict) else None
        objects += listed if isinstance(listed, list) else [document]
    kinds = [each.get("kind") if isinstance(each, dict) else None for each in objects]
    jobs = [each for each, kind in zip(objects, kinds, strict=True) if kind in KINDS]
    if len(jobs) > 1:
        raise refuse(path.name, f"has {len(jobs)} jobs, and a run file holds one. Put each in a file of its own.")
    if not jobs:
        found = ", ".join(line(kind, 40) for kind in kinds if isinstance(kind, str))
        raise refuse(path.name, f"has no TFJob, PyTorchJob or MPIJob{f', only {found}' if found else ''}.")
    for number, kind in enumerate(kinds, 1):
        if kind not in KINDS:
            advice = "left out: it is not a job. If the run needs it, `kubectl apply` it in the run's namespace."
            notes.append(Problem(f"object {number} ({line(kind, 40)})", advice))
    return Fields(json.loads(json.dumps(jobs[0])), (), notes)  # a copy, in which aliases share nothing
