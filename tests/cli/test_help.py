"""`tfeks --help` leads a newcomer to the first command."""

import re
from pathlib import Path

from typer.testing import CliRunner

from tfeks import cli
from tfeks.cli.main import application


def help_text():
    result = CliRunner().invoke(application(), ["--help"], env={"COLUMNS": "200"})
    assert result.exit_code == 0
    return re.sub(r"\x1b\[[0-9;]*m", "", result.output)  # typer forces colours on GitHub's runners


def commands_by_heading():
    panels = re.findall(r"^[╭┌]─ (.+?) ─+[╮┐]\n(.*?)^[╰└]", help_text(), re.MULTILINE | re.DOTALL)
    return {title: re.findall(r"^│ (\w+)", body, re.MULTILINE) for title, body in panels if title != "Options"}


def test_help_lists_every_command_once():
    modules = [path for path in Path(cli.__file__).parent.glob("*.py") if "\ndef command(" in path.read_text()]
    listed = [name for names in commands_by_heading().values() for name in names]
    assert sorted(listed) == sorted(path.stem.rstrip("_") for path in modules)


def test_help_groups_the_commands_by_task_with_the_first_steps_on_top():
    groups = commands_by_heading()
    assert next(iter(groups)) == "Get started"
    assert groups["Get started"][:2] == ["init", "run"]
    assert "Commands" not in groups  # typer's heading for those that have no group


def test_help_says_where_to_start_before_it_lists_anything():
    introduction = re.split("[╭┌]", help_text())[0]
    steps = ["tfeks init", "tfeks run", "tfeks doctor", "pulumi up", "tfeks logs", "tfeks fetch"]
    assert re.findall("|".join(steps), introduction) == steps
