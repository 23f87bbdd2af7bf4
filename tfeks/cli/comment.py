"""`tfeks comment`."""

from pathlib import Path
from typing import Annotated

import typer

from ..config import ConfigError, stackfile
from ..errors import Failure
from ..pull_request import markdown, preview
from .common import HERE, CwdOption, StackOption, load_config, say

PreviewArgument = Annotated[
    Path,
    typer.Argument(
        metavar="PREVIEW_JSON", exists=True, dir_okay=False, help="The output of `pulumi preview --json --show-sames`."
    ),
]


def command(file: PreviewArgument, stack: StackOption = None, cwd: CwdOption = HERE) -> None:
    """Say what a Pulumi preview would do, as Markdown for a pull request."""
    name, found = stack or "dev", preview.parse(file.read_bytes())
    try:
        name = stackfile.locate(cwd, stack).name
        config = load_config(cwd, stack)
    except ConfigError as error:
        print(markdown.failure(name, error.problems))
        raise
    if found.errors:
        print(markdown.failure(name, ()))
        for message in found.errors:
            say(message.rstrip())
        raise Failure("the preview failed.")
    print(markdown.summary(name, found, config))
