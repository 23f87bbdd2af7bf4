"""Prints docs/commands.md from the commands themselves: `make docs`."""

from typing import Any

import typer

from .main import application

_INTRODUCTION = """\
<!-- `make docs` writes this page from tfeks/cli. -->

# Commands

`tfeks --version` prints the version, and `-h` after any command prints its part of this page. Results go to standard
output; progress, warnings and errors go to standard error.

| Exit status | Meaning |
|---|---|
| 0 | Success. |
| 1 | The run or the check failed, or the cluster or AWS could not be reached. |
| 2 | The command line or the configuration is wrong. |
| 130 | Interrupted. |
"""


def page() -> str:
    group: Any = typer.main.get_command(application())
    return "\n".join([_INTRODUCTION, *(_section(name, command) for name, command in group.commands.items())])


def _section(name: str, command: Any) -> str:
    arguments = [_spelling(each) for each in command.params if each.param_type_name == "argument"]
    rows = [f"| `{_spelling(each)}` | {_meaning(each)} |\n" for each in command.params]
    heading = " ".join(["tfeks", name, *arguments])
    return f"## `{heading}`\n\n{command.help}\n\n| Argument or option | Meaning |\n|---|---|\n{''.join(rows)}"


def _spelling(parameter: Any) -> str:
    value = str(parameter.metavar or parameter.name.upper())
    if parameter.param_type_name == "argument":
        return value if parameter.required else f"[{value}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def _meaning(parameter: Any) -> str:
    default = f" Default: {parameter.default}." if parameter.default and isinstance(parameter.default, str) else ""
    return f"{parameter.help}{default}".replace("|", "\\|")


if __name__ == "__main__":
    print(page(), end="")
