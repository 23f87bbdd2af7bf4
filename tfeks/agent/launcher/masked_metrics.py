"""Keeps secrets out of the metrics that tfeks shows. Only the pods know them, so the readers cannot."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from ..launch import Launch
from ..masking import MASK, Redactor
from ..storage import locked, replace_file
from ..volume import metrics

_TEXT = re.compile(rb'"(?:[^"\\]|\\.)*"')


class MaskedMetrics:
    def __init__(self, spec: Launch) -> None:
        self._file, self._copy = spec.run_dir / metrics.FILE, spec.private_dir / metrics.MASKED
        self._secrets = spec.secret_values
        self._redactor = Redactor(self._secrets)
        self._seen: object = None
        if not self._secrets:
            self._copy.unlink(missing_ok=True)
        self.update()  # before the script starts, as readers take the file itself while there is no copy

    def update(self) -> None:
        """Writes the copy that `status` reads."""
        if not self._secrets:
            return
        state = (0, 0)
        with suppress(OSError):
            state = self._file.stat().st_size, self._file.stat().st_mtime_ns
        if state != self._seen:
            with locked(self._copy.with_suffix(".lock")):
                figures = {self._redactor.mask(name): self._masked(v) for name, v in metrics.latest(self._file).items()}
                replace_file(self._copy, json.dumps(figures).encode())
            self._seen = state

    def _masked(self, value: object) -> object:
        if isinstance(value, str):
            return self._redactor.mask(value)
        return MASK.decode() if str(value).encode() in self._secrets else value

    def finish(self) -> None:
        """Also masks the file's own texts. Each keeps its length, as another task may be appending."""
        self._seen = None
        self.update()
        if self._secrets and self._file.is_file():
            with self._file.open("r+b") as file:
                while line := file.readline():
                    if (masked := _TEXT.sub(self._same_length, line)) != line:
                        file.seek(-len(line), 1)
                        file.write(masked)

    def _same_length(self, text: re.Match[bytes]) -> bytes:
        options = (b'"%b"' % self._redactor.pattern.sub(mask, text[0][1:-1]) for mask in (MASK, b"*"))
        return next(each for each in options if len(each) <= len(text[0])).ljust(len(text[0]))
