"""Trains a small sweep, and writes what `tfeks status` shows of it to docs/status.svg: `make picture`."""

import io
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests import environments
from tests.cluster import terminal
from tests.support import REPOSITORY, LocalProject

from .sweep import prepare

COMMAND, COLUMNS = "status --local digits", 140
# rich's own template loads a font from another site.
_TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: Menlo, "DejaVu Sans Mono", Consolas, monospace; font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = LocalProject(Path(folder, "project"))
        prepare(project, seed=0, trials=8)
        project.run(python=environments.python("default"))
        variables = project.env | {"COLUMNS": str(COLUMNS), "TERM": "xterm"}
        status, shown = terminal.run(
            f"{sys.executable} -m tfeks.cli {COMMAND}", {}, project.directory, variables, raw=True
        )
    if status:
        sys.exit(shown)
    text = Text.from_ansi(f"$ tfeks {COMMAND}\n" + shown.replace("\r\n", "\n").rstrip())
    text.highlight_regex(" +", "bold")  # so that each word is placed by itself: few fonts have dots as wide as spaces
    console = Console(record=True, width=max(len(row) for row in text.split()), file=io.StringIO())
    console.print(text)
    picture = console.export_svg(title="", code_format=_TEMPLATE, unique_id="status")
    (REPOSITORY / "docs/status.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
