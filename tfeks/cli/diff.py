"""`tfeks diff`."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from ..backends.comparison import Comparison, Pairs
from ..text import line, plain
from . import report
from .common import HERE, CwdOption, JsonOption, StackOption, print_json, say
from .connection import DataOption, LocalOption, NamedRun, open_client

_WIDEST_CELL = 48
_COLORS = {"+": "green", "-": "red", "@": "cyan"}


def command(
    first: NamedRun,
    second: Annotated[str, typer.Argument(help="The run to compare it with.")],
    local: LocalOption = False,
    data: DataOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs: their settings, the versions of their data, their latest metrics and their code."""
    with open_client(cwd, stack, local, data) as client:
        found = client.diff(first, second)
    for problem in found.problems:
        say(f"warning: {line(problem)}", "yellow")
    if as_json:
        runs, code = [vars(run) for run in found.runs], [change._asdict() for change in found.code]
        print_json(vars(found) | {"runs": runs, "code": code})
    else:
        report.show([*_table(found), *_patches(found)])


def _table(found: Comparison) -> Iterator[str]:
    old, new = found.runs
    settings = {name: pair for name, pair in found.settings.items() if name != "code" or not found.code}
    rows = [
        ("", line(old.id), line(new.id)),
        ("state", old.state, new.state),
        *_rows("", settings, lambda value: plain(json.dumps(value, ensure_ascii=False))),
        *_rows("data ", found.data, line),
        *_rows("metrics.", found.metrics, lambda value: f"{value:.6g}" if isinstance(value, float) else line(value)),
    ]
    # A long value, such as a command, is shown whole below the table, where it widens no column.
    long = [row for row in rows[2:] if max(map(len, row[1:])) > _WIDEST_CELL]
    yield from report.aligned(list(zip(*(row for row in rows if row not in long), strict=True)))
    for name, before, after in long:
        yield from ("", name, _colored(f"- {before}"), _colored(f"+ {after}"))
    if not (found.settings or found.problems):
        yield from ("", "The settings and the code are the same.")


def _rows(prefix: str, pairs: Pairs, text: Callable[[object], str]) -> Iterator[tuple[str, ...]]:
    for name, pair in pairs.items():
        yield line(prefix + name), *("-" if value is None else text(value) for value in pair)


def _patches(found: Comparison) -> Iterator[str]:
    for path, change, patch in found.code:
        note = "" if patch else " (large or binary)" if patch is None else " (no line differs)"
        yield from ("", f"{line(path)}: {change}{note}", *map(_colored, plain(patch or "").splitlines()))


def _colored(text: str) -> str:
    return typer.style(text, fg=_COLORS.get(text[:1]))
