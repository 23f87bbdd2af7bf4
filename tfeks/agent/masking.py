"""Keeps secrets out of output, also where a script prints them quoted or line by line."""

from __future__ import annotations

import json
import os
import re
from binascii import b2a_base64
from collections.abc import Iterable

SHORTEST = 6  # a shorter secret also occurs inside ordinary words and numbers, so it is masked only as a whole word
_LONGEST_WHOLE = 1024  # of a longer secret the lines are enough
MASK = b"[secret]"


def spellings(secrets: Iterable[str]) -> list[bytes]:
    found: set[str] = set()
    for secret in filter(None, map(str.strip, secrets)):
        lines = [line for line in map(str.strip, secret.splitlines()) if len(line) >= SHORTEST]
        for part in [*lines, secret] if len(secret) <= _LONGEST_WHOLE else lines:
            # repr escapes a single quote only if the whole text, of which this may be a part, has a double one.
            quoted = (repr(part)[1:-1], repr(part + '"')[1:-2], ascii(part)[1:-1], repr(os.fsencode(part))[2:-1])
            found |= {part, *quoted, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1]}
        found |= _encoded(os.fsencode(secret)) if SHORTEST <= len(secret) <= _LONGEST_WHOLE else set()
    return sorted(map(os.fsencode, found))


def _encoded(secret: bytes) -> set[str]:
    """As in a URL, and as within base64, where the secret can begin at three places of a group."""
    found = {re.sub(rb"[^\w.~-]", lambda match: b"%%%02X" % match[0][0], secret)}
    for shift in range(3):
        text = b2a_base64(bytes(shift) + secret, newline=False)
        found.add(text[(shift * 4 + 2) // 3 : (shift + len(secret)) * 4 // 3])
    return {each.decode() for each in found}


class Redactor:
    """Masks secrets in a stream, including one that is split between two reads."""

    def __init__(self, secrets: list[bytes]) -> None:
        self._secrets = sorted(secrets, key=len, reverse=True)
        forms = (b"%b" if len(each) >= SHORTEST else rb"(?<![A-Za-z0-9])%b(?![A-Za-z0-9])" for each in self._secrets)
        self.pattern = re.compile(b"|".join(form % re.escape(each) for form, each in zip(forms, self._secrets)))
        self._before, self._held = b" ", b""  # the last byte that was passed on, and those that were not

    def mask(self, text: str) -> str:
        return self.pattern.sub(MASK, text.encode(errors="replace")).decode(errors="replace") if self._secrets else text

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        if not self._secrets:
            return data
        data = self._before + self._held + data
        cut, done = len(data) if last else self._unfinished_from(data), 1
        parts: list[bytes] = []
        for match in self.pattern.finditer(data, 1):
            if match.start() >= cut:
                break
            parts += data[done : match.start()], MASK
            done = match.end()
        cut = max(cut, done)
        self._before, self._held = data[cut - 1 : cut], data[cut:]
        return b"".join([*parts, data[done:cut]])

    def _unfinished_from(self, data: bytes) -> int:
        """Where the end of `data` could be a secret, or the beginning of one."""
        cut = len(data)
        for secret in self._secrets:
            at = data.find(secret[:1], max(len(data) - len(secret), 1), cut)
            while at >= 0 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1, cut)
            cut = cut if at < 0 else at
        return cut
