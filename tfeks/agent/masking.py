"""Keeps secrets out of output, also where a script prints them quoted or line by line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable

SHORTEST = 6  # a shorter secret occurs in ordinary output, which masking it would garble
_LONGEST_WHOLE = 1024  # of a longer secret the lines are enough


def spellings(secrets: Iterable[str]) -> list[bytes]:
    found: set[str] = set()
    for secret in secrets:
        parts = [*secret.splitlines(), secret] if len(secret) <= _LONGEST_WHOLE else secret.splitlines()
        for part in (each.strip() for each in parts if len(each.strip()) >= SHORTEST):
            # repr escapes a single quote only if the whole text, of which this may be a part, has a double one.
            quoted = (repr(part)[1:-1], repr(part + '"')[1:-2], ascii(part)[1:-1], repr(os.fsencode(part))[2:-1])
            found |= {part, *quoted, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1]}
    return sorted(map(os.fsencode, found))


class Redactor:
    """Masks secrets in a stream, including one that is split between two reads."""

    def __init__(self, secrets: list[bytes]) -> None:
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        if not self._secrets:
            return data
        data = self._held + data
        cut = len(data) if last else self._unfinished_from(data)
        self._held = data[cut:]
        return self._pattern.sub(b"[secret]", data[:cut])

    def _unfinished_from(self, data: bytes) -> int:
        """Where the end of `data` could be the beginning of a secret."""
        cut = len(data)
        for secret in self._secrets:
            at = data.find(secret[:1], max(len(data) - len(secret) + 1, 0), cut)
            while at >= 0 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1, cut)
            cut = cut if at < 0 else at
        return next((match.start() for match in self._pattern.finditer(data) if match.start() < cut < match.end()), cut)
