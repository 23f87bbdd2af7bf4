"""Tells secrets by their names and shapes, and puts references to `secretEnv` in their place."""

import re
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

from ..agent.masking import SHORTEST
from . import references

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:pass|pwd|pat|auth|authorization|dsn|webhook|webhook_url|connection_string)$"
    r"|(?:password|passwd|passphrase|secret|token|credentials?|apikey|accesskey|_key|_key_id)(?:_?\d+)?$"
)
_VOCABULARY = re.compile(r"(?:^|_)(?:pad|eos|bos|unk|sep|cls|mask)_token$")
_HARMLESS = re.compile(r"|[Tt]rue|[Ff]alse|/[a-z0-9_./-]+|\$\w+|\$\{\w+\}|\$\(.*|.*\0.*", re.DOTALL)
_SHAPES = re.compile(
    r"(?<=://)[^/\s:@]*:(?P<PASSWORD>[^/\s]+)@"
    r"|(?<=Bearer )(?P<BEARER_TOKEN>[\w.~+/=-]{8,})"
    r"|(?<![A-Za-z0-9])(?P<TOKEN>hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|sk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"
    r"|https://hooks\.slack\.com/[\w/]+|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?)"
)
# NAME=VALUE, --NAME VALUE and "NAME": VALUE, within text for a shell, a URL or JSON.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?=(?:(?P<name>[\w.-]+)(?:=|"\s*:\s*)|(?P<flag>--[\w.-]+)\s+(?!-))"""
    r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>[^\s;&"']+)))"""
)


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name, flags=re.ASCII).strip("_").lower()


def _named_like_one(name: str, value: str) -> bool:
    words = _words(name)
    return bool(_SECRET_NAME.search(words)) and not _VOCABULARY.search(words) and not _HARMLESS.fullmatch(value)


class Secrets:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}  # by the name that each gets in secretEnv

    def keep(self, name: str, value: str) -> str:
        """The reference to `value`. Two values never share a name."""
        names = (f"{name}_{number}" if number > 1 else name for number in count(1))
        free = next(each for each in names if self.values.setdefault(each, value) == value)
        return references.to(free)

    def hide_command(self, words: Sequence[str]) -> list[str]:
        result = []
        for before, word in pairwise(["", *words]):
            name, equals, value = word.partition("=")
            if re.fullmatch(r"-[\w.-]+", before) and not word.startswith("--") and _named_like_one(before, word):
                result.append(self._keep_unnamed(before, word))
            elif equals and re.fullmatch(r"[-+][\w.-]+", name) and _named_like_one(name, value):
                result.append(f"{name}={self._keep_unnamed(name, value)}")
            else:
                result.append(self.hide(word))
        return result

    def hide(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, name in sorted(self._spans(text), key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [text[done:start], self._keep_unnamed(name, text[start:end])]
                done = end
        return "".join([*pieces, text[done:]])

    def is_one(self, name: str, value: str) -> bool:
        """Whether a variable is a secret, or has one in it."""
        return _named_like_one(name, value) or bool(self._spans(value))

    def are_in(self, value: Any) -> bool:
        """For a part of a pod that gets no secretEnv, such as an init container."""
        if isinstance(value, dict):
            pairs = [*value.items(), (str(value.get("name", "")), value.get("value"))]
            named = any(_named_like_one(name, item) for name, item in pairs if isinstance(item, str))
            return named or any(map(self.are_in, value.values()))
        if isinstance(value, list):
            flags = ((str(flag), str(word)) for flag, word in pairwise(value) if str(flag).startswith("-"))
            return any(_named_like_one(*pair) for pair in flags) or any(map(self.are_in, value))
        return isinstance(value, str) and bool(self._spans(value))

    def _keep_unnamed(self, hint: str, value: str) -> str:
        known = (name for name, each in self.values.items() if each == value)
        return self.keep(next(known, re.sub(r"^(?=\d)", "_", _words(hint).upper())), value)

    def _spans(self, text: str) -> list[tuple[int, int, str]]:
        found = [(*match.span(str(match.lastgroup)), str(match.lastgroup)) for match in _SHAPES.finditer(text)]
        for match in _ASSIGNMENT.finditer(text):
            if _named_like_one(name := match["name"] or match["flag"], match[str(match.lastgroup)]):
                found.append((*match.span(str(match.lastgroup)), name))
        for name, value in self.values.items():
            if len(value) >= SHORTEST:
                found += [(*match.span(), name) for match in re.finditer(re.escape(value), text)]
        return [span for span in found if not _HARMLESS.fullmatch(text[span[0] : span[1]])]
