"""`tfeks import`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import kubeflow
from ..config import commands
from ..errors import UsageError
from ..text import count
from .common import HERE, CwdOption, say
from .yaml_text import dump

_HEADING = """\
# From a {kind}. Start it with `tfeks submit FILE`. A key that is null undoes what the stack's own run may set.
# The image needs python3 3.9 or later, runs as user 1000, and is read-only. New files at relative paths, in $HOME and
# in /tmp work, and are kept. Change any other path that the script writes to, unless it is on a mounted volume.
# Unless they are set, the run ends at a timeouts.total of 24 hours, and a failure is retried 4 times (backoffLimit).
# Every worker has a cpu and a memory limit. Unset, that is its GPUs' share of a node, and at least 3 and 8Gi.
# Claims, Secrets, ConfigMaps and service accounts that are named here must exist in the stack's namespace.
"""


def command(
    file: Annotated[Path, typer.Argument(help="A manifest with one TFJob, PyTorchJob or MPIJob.")],
    entrypoint: Annotated[
        str | None,
        typer.Option(
            "--command",
            metavar="TEXT",
            help="Stands for the image's ENTRYPOINT, before the manifest's args. For an MPIJob: what one rank runs.",
        ),
    ] = None,
    cwd: CwdOption = HERE,
) -> None:
    """Print the run file for a Kubeflow job. Comments at its top list each field that was changed or left out."""
    try:
        words = None if entrypoint is None else list(commands.parse(entrypoint))
    except ValueError:
        raise UsageError("--command is not a program with arguments. For shell syntax, write sh -c '...'.") from None
    kind, keys, notes = kubeflow.translate(cwd / file, words)
    listed = "".join(f"#\n# {note.path}\n#   {note.message}\n" for note in notes)
    print(_HEADING.format(kind=kind), listed, dump(keys), sep="", end="")
    if notes:
        say(f"warning: read the {count(len(notes), 'note')} at the top of the run file before you submit it.", "yellow")
