"""`training.requirements` as a list of lines, whether it was one or named a file."""

import re
from pathlib import Path

from . import limits
from .problems import refuse, show

KEY = "training.requirements"


def resolve(given: tuple[str, ...] | str, folders: list[Path]) -> tuple[str, ...]:
    """Comments and blank lines are dropped, so that they do not change the run id."""
    text = _read(given, folders) if isinstance(given, str) else "\n".join(given)
    lines = re.sub(r"\\\r?\n", "", text).splitlines()
    return tuple(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def _read(name: str, folders: list[Path]) -> str:
    try:
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is None:
            raise refuse(KEY, f"{show(name)} is not a file in {folders[0]}. For packages, write a list.")
        if path.stat().st_size > limits.SETTINGS_BYTES:
            raise refuse(KEY, f"{name} is larger than {limits.SETTINGS_BYTES >> 10} KiB. Build an image instead.")
        content = path.read_bytes()
        # PowerShell's `pip freeze >` writes UTF-16.
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise refuse(KEY, f"cannot read {show(name)}: {error}") from None
