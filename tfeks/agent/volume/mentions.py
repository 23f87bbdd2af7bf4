"""Which of the volume's data a run may read, going by the names in its code and its settings.

It errs towards too much: to miss a path would let an old model pass for one of the new data.
"""

from __future__ import annotations

import io
import json
import re
import tarfile
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..layout import DATA

_VOLUME = re.compile(rf"(?<![\w.)}}]){DATA}(?![\w.-]|/runs\b)|TFEKS_DATA_DIR")
_STEM = re.compile(r"""(?<![\w.-])([\w.-]+)(?:[{%$*?]|["']\s*\+)""")  # as in f"fold{n}" or "part-*"
_LONGEST_FILE = 2**20


def text_of(settings: Mapping[str, Any], archive: bytes) -> str:
    """Code that is in the image cannot be read, so it is taken to use the volume."""
    parts = [json.dumps(settings, ensure_ascii=False), *[DATA] * (not settings.get("code"))]
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            for member in files:
                file = files.extractfile(member) if member.isfile() and member.size <= _LONGEST_FILE else None
                parts.append(file.read().decode(errors="replace") if file else member.linkname)
    return "\n".join(parts)


def used(text: str, paths: Collection[str], *, guess: bool = True) -> list[str]:
    """Of `paths`, or of the folders above them. With `guess`, a run that uses the volume and names none uses all."""
    if not _VOLUME.search(text):
        return []
    stems = tuple(set(_STEM.findall(text)))

    def is_named(name: str) -> bool:
        return name.startswith(stems) or bool(name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))

    def children(folder: str) -> list[str]:
        return sorted({path[len(folder) + 1 :].partition("/")[0] for path in paths if path.startswith(f"{folder}/")})

    def within(folder: str, names: list[str]) -> Iterator[str]:
        for path in (f"{folder}/{name}" for name in names):
            named = [] if path in paths else list(filter(is_named, children(path)))
            yield from within(path, named) if named else [path]

    top = [name for name in children(DATA) if name not in ("runs", ".tfeks")]
    takes_all = f"{DATA}/*" in text
    return list(within(DATA, (not takes_all and list(filter(is_named, top))) or top * (guess or takes_all)))
