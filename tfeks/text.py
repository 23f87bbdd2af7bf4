"""Makes text from runs and clusters safe to print."""

import re

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Without what a terminal would obey. Tabs and line breaks stay."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text)).encode(errors="replace").decode()


def line(value: object, limit: int = 600) -> str:
    text = " ".join(plain(str(value).replace("\r", " ")).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def sentence(text: str) -> str:
    return line(text, 900).removesuffix(".") + "."
