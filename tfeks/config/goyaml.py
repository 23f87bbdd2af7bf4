"""YAML as Pulumi's Go parser reads it, within size limits.

Only PyYAML's event parser is used. Its loader types values differently from Go (`1e-3`, `no`, `12:30`), accepts a
repeated key silently, and has no limit on what aliases expand to.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from . import limits, tree, values
from .problems import ConfigError, Problem, refuse

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_SPECIAL_FLOAT = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]+)|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(\.\d{1,9})?(Z|[-+]\d\d:\d\d)?)?", re.ASCII
)
_SYNTAX_FIXES = {
    "\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "There is a no-break space on this line or the one before: type a plain space.",
    "```": "Remove the Markdown fence.",
}
_TOO_DEEP = f"is nested more than {limits.DEPTH} deep. Flatten it."
_FOR_THE_SCRIPT = {"hyperparameters", "sweep", "env", "command"}
_Keys = tuple[str, ...]


def read(path: Path, *, project_file: bool = False) -> tuple[Any, list[Problem]]:
    """The file's document, and a warning for each unquoted value that does not arrive as it was written."""
    return parse(path.name, _content(path), project_file=project_file)


def read_manifests(path: Path) -> list[Any]:
    """The documents of a file for kubectl, whose parser is Go's too."""
    content = _content(path)
    with _worded(path.name, content):
        return [document for _, document in _ManifestReader(path.name, content, False).documents()]


def parse(name: str, content: bytes, *, project_file: bool = False) -> tuple[Any, list[Problem]]:
    reader = _Reader(name, content, project_file)
    with _worded(name, content):
        return reader.document(), reader.warnings


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise refuse(path.name, f"cannot be read: {error.strerror}.") from None
    if len(content) > limits.FILE_BYTES:
        raise refuse(path.name, f"is larger than {limits.FILE_BYTES >> 10} KiB. Move data into `source`.")
    return content


@contextmanager
def _worded(name: str, content: bytes) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):  # libyaml may reach its own depth limit before ours
            raise refuse(f"{name}, line {line + 1}", _TOO_DEEP) from None
        nearby = b"\n".join(content.splitlines()[max(line - 1, 0) : line + 1])
        fixes = (fix for sign, fix in _SYNTAX_FIXES.items() if sign.encode() in nearby)
        fix = next(fixes, "Check the indentation, colons and quotes there.")
        raise refuse(f"{name}, line {line + 1}", f"is not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError as error:
        raise refuse(name, f"is not text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None


class _Reader:
    _keeps_spellings = True

    def __init__(self, name: str, content: bytes, project_file: bool) -> None:
        self._name, self._project_file = name, project_file
        self._events: Iterator[Any] = yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its count of values and its bytes
        self._values = self._bytes = 0
        self._is_past_limits = False  # that refusal quotes nothing
        self.warnings: list[Problem] = []

    def documents(self) -> Iterator[tuple[Any, Any]]:
        """Those that are not empty, each after its first event."""
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, ())) is not None:
                yield event, value

    def document(self) -> Any:
        first = None
        for event, value in self.documents():
            if first is not None:
                raise self._refuse(event, "starts a second document, which Pulumi ignores. Remove `---`.")
            first = value
        return first

    def _may_be_secret(self, keys: _Keys) -> bool:
        return "secretEnv" in keys[:-1]

    def _refuse(self, event: Any, message: str) -> ConfigError:
        return refuse(f"{self._name}, line {event.start_mark.line + 1}", message)

    def _count_against_limits(self, event: Any, count: int, size: int) -> None:
        self._values += count
        self._bytes += size
        if self._values > limits.VALUES or self._bytes > limits.TEXT_BYTES:
            self._is_past_limits = True
            raise self._refuse(
                event,
                f"with aliases expanded, the file has more than {limits.VALUES} values or "
                f"{limits.TEXT_BYTES >> 20} MiB of text. Move data into `source`.",
            )

    def _node(self, event: Any, keys: _Keys) -> Any:
        try:
            return self._value(event, keys)
        except ConfigError:
            if self._is_past_limits or not self._may_be_secret(keys):
                raise
            raise self._refuse(event, "has a secret that YAML does not read as text. Put it in quotes.") from None

    def _value(self, event: Any, keys: _Keys) -> Any:
        if len(keys) > limits.DEPTH:
            self._is_past_limits = True
            raise self._refuse(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(event, f"*{event.anchor} has no complete &{event.anchor} before it.")
            value, count, size = self._anchors[event.anchor]
            self._count_against_limits(event, count, size)
            return value
        count, size = self._values, self._bytes
        self._count_against_limits(event, 1, len(getattr(event, "value", "")))
        if event.tag and event.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "map", "seq"):
            raise self._refuse(event, f"has the tag {event.tag}. Remove it, or put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*keys, str(index))) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(keys)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - count, self._bytes - size)
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, keys: _Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._members():
            key = self._node(event, (*keys, ""))
            key = key.for_pulumi if isinstance(key, values.Spelt) else key
            if not isinstance(key, str):
                if not isinstance(event, yaml.ScalarEvent) or key is None or values.text(key) != event.value:
                    raise self._refuse(event, "has a key that YAML does not read as text. Put it in quotes.")
                key = event.value
            if key in own:
                path = _key_path((*keys, key))
                raise self._refuse(event, f"{path} is a duplicate key. Merge the two, or remove one.")
            own[key] = self._node(next(self._events), (*keys, key))
            if key == "<<" and not all(isinstance(base, dict) for base in _as_list(own[key])):
                raise self._refuse(event, "<< merges something that is not a map.")
        for base in _as_list(own.pop("<<", [])):
            own = base | own
        return own

    def _scalar(self, event: Any, keys: _Keys) -> Any:
        written = event.value
        if not event.implicit[0] or event.tag:
            return written
        value = _timestamp(written, self._project_file) or _plain(written)
        if type(value) is int and value >= 2**63:
            raise self._refuse(event, f"{written} is too large a whole number for Pulumi. Put it in quotes.")
        # `--set` names its keys in place of a file. In Pulumi.yaml one key may be a whole path.
        outer = self._name.removeprefix("--set ") if self._name.startswith("--set ") else ""
        path = {part for key in (outer, *keys) for part in key.split(".")}
        if self._keeps_spellings and path & _FOR_THE_SCRIPT and not path & {"podTemplate", "secretEnv"}:
            value = _as_written(value, written, is_text=not path & {"hyperparameters", "sweep"})
            if isinstance(value, values.Spelt):
                value.in_stack_file = keys[:1] == ("config",) and not self._project_file
            return value
        meant_as_text = isinstance(value, str) or re.match(r"0[0-9]", written) or {"env", "command"} & set(keys)
        if meant_as_text and value is not None and "secretEnv" not in keys and values.text(value) != written:
            message = f"Pulumi reads {written} as {values.text(value)}. Put it in quotes to keep it."
            self.warnings.append(Problem(_key_path(keys) or self._name, message))
        return value


class _ManifestReader(_Reader):
    _keeps_spellings = False

    def _may_be_secret(self, keys: _Keys) -> bool:
        """These are also the places where Kubernetes takes only text."""
        holders = ("command", "args", "labels", "annotations", "data", "stringData")
        return len(keys) > 1 and (keys[-1] == "value" or keys[-2] in holders)

    def _scalar(self, event: Any, keys: _Keys) -> Any:
        if self._may_be_secret(keys) and event.value not in ("~", "null"):
            return event.value  # an unquoted 1e-3 or 010 stays as it was written
        return super()._scalar(event, keys)


def _key_path(keys: _Keys) -> str:
    return tree.join(keys[1:] if keys[1:] and keys[0] == "config" else keys).removeprefix("tfeks:")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_written(value: Any, written: str, *, is_text: bool) -> Any:
    """`value` is what Pulumi reads."""
    if value is None or values.text(value) == written:
        return value
    if is_text or isinstance(value, str) or re.fullmatch(r"[-+]?0[0-9_]+", written):
        return values.spelt(written, written, value)
    if isinstance(value, bool):
        return value
    too_large = isinstance(value, float) and re.fullmatch(r"[-+]?[0-9_]+", written)
    return values.spelt(int(written.replace("_", "")) if too_large else value, written, value)


def _plain(written: str) -> Any:
    if written in _WORDS:
        return _WORDS[written]
    if _SPECIAL_FLOAT.fullmatch(written):
        return float(written.replace(".", ""))
    digits = written.replace("_", "") if written[0] in "+-0123456789" else written
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match[1] else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and abs(float(digits)) != float("inf"):
        return float(digits)
    return written


def _timestamp(written: str, rfc3339: bool) -> str | None:
    """An unquoted date as Pulumi passes it on: RFC 3339 from Pulumi.yaml, Go's default format from a stack file."""
    match = _TIMESTAMP.fullmatch(written)
    if not match:
        return None
    year, month, day, separator, hour, minute, second, fraction, zone = match.groups("")
    if (separator in ("T", "t")) != bool(zone):
        return None
    try:
        moment = datetime(int(year), int(month), int(day), int(hour or 0), int(minute or 0), int(second or 0))
    except ValueError:
        return None
    fraction = fraction.rstrip("0").rstrip(".")
    if rfc3339:
        return moment.isoformat() + fraction + ("Z" if zone in ("", "+00:00") else zone)
    offset = "+0000" if zone in ("", "Z") else zone.replace(":", "")
    return f"{moment}{fraction} {offset} {'UTC' if offset == '+0000' else offset}"
