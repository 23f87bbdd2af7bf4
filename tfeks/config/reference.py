"""Writes the tables of keys in docs/reference/configuration.md from the models: `make docs`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import get_origin

from .fields import Section, sections_in
from .models import Settings

START = "<!-- From here on, `make docs` writes this page from tfeks/config. -->"
END = "<!-- `make docs` stops here. -->"


def tables() -> str:
    parts = [START]
    for field in Settings.model_fields.values():
        rows = "\n".join(_rows(next(sections_in(field.annotation)), ""))
        parts.append(f"## `tfeks:{field.alias}`\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}")
    return "\n\n".join([*parts, END])


def _rows(section: type[Section], prefix: str) -> Iterator[str]:
    for field in section.model_fields.values():
        if field.description:
            shown = field.default if isinstance(field.default, str) else None
            if field.is_required():
                default = "required"
            else:
                default = "" if field.default is None else f"`{shown or json.dumps(field.default)}`"
            yield f"| `{prefix}{field.alias}` | {default} | {field.description} |"
        if get_origin(field.annotation) is dict:
            continue  # its description says which keys an entry has
        for inner in sections_in(field.annotation):
            yield from _rows(inner, f"{prefix}{field.alias}.")


def refreshed(page: str) -> str:
    return page[: page.index(START)] + tables() + page[page.index(END) + len(END) :]


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
