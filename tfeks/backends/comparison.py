"""What differs between two runs: their settings, their data, their code and their metrics."""

import hashlib
import io
import json
import subprocess
import tarfile
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..agent.volume.wire import Message
from ..config import credentials, limits
from ..config.flags.delivery import usual_words
from .base import Volume
from .status import RunStatus, typed

_LONGEST_TEXT = 2**20
_DIFF_SECONDS = 5
_HIDDEN = "(a credential, not shown)"
Pairs = dict[str, tuple[Any, Any]]  # None where a run has no such value


class FileChange(NamedTuple):
    path: str
    change: str  # added, removed or changed
    patch: str | None  # a unified diff; None for a large or binary file


@dataclass
class Comparison:
    runs: tuple[RunStatus, RunStatus]
    settings: Pairs  # only those that differ
    metrics: Pairs
    code: list[FileChange]
    problems: list[str]  # what could not be compared, and why
    data: Pairs  # the version of each path, also where it is the same


class _NoCode(Exception):
    pass


def compare(volume: Volume, old: RunStatus, new: RunStatus) -> Comparison:
    metrics = {name: (old.metrics.get(name), new.metrics.get(name)) for name in old.metrics | new.metrics}
    versions = [{path: each["version"] for path, each in run.data.items()} for run in (old, new)]
    data = {path: (versions[0].get(path), versions[1].get(path)) for path in sorted(versions[0] | versions[1])}
    found = Comparison((_without_secrets(old), _without_secrets(new)), {}, metrics, [], [], data)
    if unknown := [run.id for run in (old, new) if not run.settings]:
        found.problems = [f"{run} has recorded no settings, so only metrics are compared." for run in unknown]
        return found
    shown = [dict(_flat(run.settings)) for run in found.runs]
    found.settings = {name: (shown[0].get(name), shown[1].get(name)) for name in _differing(old.settings, new.settings)}
    if "code" in found.settings:
        try:
            found.code = _code(volume, old, new)
        except _NoCode as error:
            found.problems.append(f"the code differs, but its files cannot be compared: {error}.")
    return found


def _without_secrets(run: RunStatus) -> RunStatus:
    """Earlier releases let them into `env`."""
    env = typed(run.settings, "env", dict) or {}
    hidden = {name: _HIDDEN for name, value in env.items() if credentials.is_in_variable(name, str(value))}
    return replace(run, settings=run.settings | {"env": env | hidden}) if hidden else run


def _differing(old: Message, new: Message) -> list[str]:
    before, after = dict(_flat(old)), dict(_flat(new))
    return [
        name
        for name in sorted({*before, *after})
        # As JSON, because 1, 1.0 and true reach a script as different flags.
        if name not in before or name not in after or json.dumps(before[name]) != json.dumps(after[name])
        if not (name.startswith("commands.") and _only_flags_differ(name.removeprefix("commands."), old, new))
    ]


def _only_flags_differ(role: str, old: Message, new: Message) -> bool:
    """A command ends with the hyperparameters' flags, which would repeat each of their differences for each role."""

    def bare(settings: Message, style: bool | str) -> list[str] | None:
        command = (typed(settings, "commands", dict) or {}).get(role)
        flags = usual_words(typed(settings, "hyperparameters", dict) or {}, style)
        if isinstance(command, list) and command[len(command) - len(flags) :] == flags:
            return command[: len(command) - len(flags)]
        return None

    styles = (True, "argparse", "click", "absl", "hydra")
    return any(bare(old, style) and bare(old, style) == bare(new, style) for style in styles)


def _flat(settings: Message) -> Iterator[tuple[str, Any]]:
    for section, value in settings.items():
        if isinstance(value, dict):
            yield from ((f"{section}.{name}", each) for name, each in value.items())
        else:
            yield section, value


def _code(volume: Volume, old: RunStatus, new: RunStatus) -> list[FileChange]:
    archives = [_Archive(volume, run) for run in (old, new)]
    before, after = (archive.digests() for archive in archives)
    paths = {path for path in before | after if before.get(path) != after.get(path)}
    old_texts, new_texts = (archive.texts(paths) for archive in archives)
    changes = []
    for path in sorted(paths):
        first, second, patch = old_texts.get(path, ""), new_texts.get(path, ""), None
        if any(credentials.is_in_file(path, text.encode()) for text in (first, second) if text):
            patch = _HIDDEN
        elif first is not None and second is not None:
            names = f"{old.id}/{path}", f"{new.id}/{path}"
            patch = _patch(first, second, names)
        change = "added" if path not in before else "removed" if path not in after else "changed"
        changes.append(FileChange(path, change, patch))
    return changes


def _patch(old: str, new: str, names: tuple[str, str]) -> str | None:
    """From the system's `diff`, as difflib takes minutes on a large file with many changes."""
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        for name, text in (("old", old), ("new", new)):
            Path(folder, name).write_bytes("".join(f"{each}\n" for each in text.splitlines()).encode())
        done = subprocess.run(["diff", "-u", "old", "new"], cwd=folder, capture_output=True, timeout=_DIFF_SECONDS)
        hunks = done.stdout.decode().splitlines()[2:]
        return "\n".join([f"--- {names[0]}", f"+++ {names[1]}", *hunks]) if hunks else ""
    return None


class _Archive:
    """A run's source.tar.gz. It is read in memory, and never unpacked."""

    def __init__(self, volume: Volume, run: RunStatus) -> None:
        self._run, self._content = run.id, None
        if typed(run.settings, "code", str):  # else its code is in its image
            self._content = volume.content(f"runs/{run.id}/source.tar.gz")
            if self._content is None:
                raise _NoCode(f"{run.id} has no source.tar.gz. It has not started, or an earlier tfeks ran it")

    def digests(self) -> dict[str, tuple[int, bytes]]:
        return {entry.name: (entry.mode, hashlib.sha256(content).digest()) for entry, content in self._files()}

    def texts(self, paths: Collection[str]) -> dict[str, str | None]:
        return {entry.name: _text(content) for entry, content in self._files() if entry.name in paths}

    def _files(self) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
        if self._content is None:
            return
        try:
            with tarfile.open(fileobj=io.BytesIO(self._content), mode="r:gz") as archive:
                total = 0
                for number, entry in enumerate(archive):
                    total += entry.size
                    if total > limits.SOURCE_BYTES or number > limits.SOURCE_FILES:
                        raise tarfile.ReadError
                    if entry.issym():
                        yield entry, f"a link to {entry.linkname}".encode(errors="replace")
                    elif entry.isfile() and (file := archive.extractfile(entry)):
                        yield entry, file.read()
        except (tarfile.TarError, zlib.error, EOFError, OSError):
            raise _NoCode(f"the source.tar.gz of {self._run} is damaged") from None


def _text(content: bytes) -> str | None:
    return None if len(content) > _LONGEST_TEXT or b"\0" in content else content.decode(errors="replace")
