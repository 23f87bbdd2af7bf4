"""`training.requirements` as lines for pip, whether it was a list or named a file."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from . import limits
from .problems import refuse, show
from .source import Code

KEY = "training.requirements"
_INCLUDE = re.compile(r"(?:-([rc])|--([rc])(?:equirement|onstraint)[ =])\s*(?!\w+://)(.+)")
_OTHER_FORMATS = {
    "pyproject.toml": 'To install the project in `source` with its dependencies, write ["."].',
    "uv.lock": "Make one with `uv export --no-hashes --no-emit-project -o requirements-train.txt`.",
}
_MOST_FILES = 100


class Requirements(NamedTuple):
    lines: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()


def resolve(given: tuple[str, ...] | str, root: Path, source: Path, code: Code | None) -> Requirements:
    """Comments and blank lines are dropped, so that they do not change the run id."""
    path = _find(given, root, source) if isinstance(given, str) else None
    lines = _read(path) if path else _lines("\n".join(given))
    shipped = {os.path.abspath(source / name) for name in code.paths} if code else set()
    found: dict[str, list[str]] = {"r": [], "c": []}
    included: list[Path] = []

    def gather(lines: Iterable[str], folder: Path, kind: str) -> None:
        for line in lines:
            match = _INCLUDE.fullmatch(line)
            name = match[3].strip("'\"") if match else ""
            # In a pod pip runs in the code's folder, or in the image's, and reads what is there by itself.
            in_pod = (os.path.abspath(source / name) in shipped and (folder == source or not included)) or not code
            if (
                not match
                or (in_pod and not (folder != source and (folder / name).is_file()))
                or (os.path.isabs(name) and not os.path.isfile(name))
            ):
                found[kind].append(line)
            elif len(included) == _MOST_FILES:
                raise refuse(KEY, f"{show(line)} leads to a file that includes itself. Remove that line.")
            else:
                included.append(folder / name)
                gather(_read(folder / name), (folder / name).parent, "c" if kind == "c" else match[1] or match[2])

    gather(lines, path.parent if path else source, "r")
    return Requirements(tuple(found["r"]), tuple(found["c"]))


def specifier(lines: Iterable[str], package: str) -> SpecifierSet:
    """The versions of `package` that these lines allow."""
    result = SpecifierSet()
    for requirement in _parsed(lines):
        if requirement.name.lower() == package:
            result &= requirement.specifier
    return result


def _parsed(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(line.partition(" --")[0])
        except InvalidRequirement:  # an option, a path or a URL
            continue


def _find(name: str, root: Path, source: Path) -> Path:
    if name.endswith((".toml", ".lock", ".yml", ".yaml", ".py", ".cfg", "Pipfile")):
        fix = _OTHER_FORMATS.get(os.path.basename(name), "Give such a file, or a list of packages.")
        raise refuse(KEY, f"{show(name)} is not a requirements file for pip. {fix}")
    found = [folder / name for folder in (root, source) if os.path.isfile(folder / name)]
    if not found:
        raise refuse(KEY, f"{show(name)} is not a file in {root}. For packages, write a list.")
    if len(found) == 2 and not name.startswith("./") and _read(found[0]) != _read(found[1]):
        raise refuse(
            KEY,
            f"{show(name)} is both in the project's folder and in training.source. "
            f"Say which: {os.path.relpath(found[1], root)} or ./{name}.",
        )
    return found[0]


def _read(path: Path) -> list[str]:
    try:
        if path.stat().st_size > limits.SETTINGS_BYTES:
            raise refuse(KEY, f"{path} is larger than {limits.SETTINGS_BYTES >> 10} KiB. Build an image instead.")
        return _lines(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise refuse(KEY, f"cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise refuse(KEY, f"{path} is not UTF-8. Save it as UTF-8; PowerShell's `>` writes UTF-16.") from None


def _lines(text: str) -> list[str]:
    lines = re.sub(r"\\\r?\n", "", text).splitlines()
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))
