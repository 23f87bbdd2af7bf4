"""`tfeks upload`."""

import os
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from ..pod import layout
from .common import HERE, CwdOption, StackOption, UsageError
from .remote.progress import copying
from .remote.target import connect
from .remote.text import line
from .remote.volume import volume_of

_RESERVED = ".tfeks"  # the launcher's locks and packages
_TAKEN = f"{layout.DATA}/{_RESERVED} belongs to tfeks. Choose another destination."


def command(
    src: Annotated[Path, typer.Argument(help="A file or a folder.")],
    dest: Annotated[
        str | None, typer.Argument(help=f"Its path on the volume, below {layout.DATA}. Default: its own name.")
    ] = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Copy a file or a folder to the volume, where runs see it below /data."""
    source = Path(os.path.abspath(cwd / src))
    if not (source.is_file() or source.is_dir()):
        raise UsageError(line(f"{cwd / src} is not a file or a folder."))
    path = destination(source.name if dest is None else dest)
    if not path.parts and (source / _RESERVED).exists():
        raise UsageError(_TAKEN)
    with connect(cwd, stack) as target, closing(volume_of(target)) as volume:
        # As with cp, a file goes into a folder. A folder becomes DEST, so that a second upload updates the first.
        into = volume.kind(str(path)) == "folder" or (dest or "").endswith("/")
        if source.is_file() and dest is not None and into:
            path = destination(str(path / source.name))
        with copying(f"Upload of {source.name}") as tally:
            volume.upload({str(path): source}, tally)
    print(line(layout.DATA / path))


def destination(given: str) -> PurePosixPath:
    """Relative to the volume's root."""
    path = PurePosixPath(given)
    if path.is_relative_to(layout.DATA):
        path = path.relative_to(layout.DATA)
    if path.is_absolute() or ".." in path.parts:
        raise UsageError(line(f"{given} is outside the volume. Give a path below {layout.DATA}, such as images/train."))
    if path.parts[:1] == (_RESERVED,):
        raise UsageError(_TAKEN)
    return path
