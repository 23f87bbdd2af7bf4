"""Finds the subcommand and turns errors into one line and an exit status."""

import keyword
import os
import signal
import sys
from collections.abc import Iterable
from importlib import import_module, metadata
from typing import Annotated

import typer

from ..config import ConfigError
from ..errors import Failure
from .common import say

# By their heading in the help. Each is the function `command` of the module with its name.
GROUPS = {
    "Get started": ("init", "run", "import"),
    "Check before you deploy": ("validate", "doctor", "cost", "render", "comment"),
    "Start and stop runs": ("submit", "stop", "retry"),
    "Watch and compare runs": ("status", "logs", "wait", "shell", "diff", "tensorboard"),
    "Data and results": ("upload", "fetch", "ls", "rm", "serve"),
}
COMMANDS = {name: heading for heading, names in GROUPS.items() for name in names}


def _tfeks(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Distributed TensorFlow on EKS GPUs, from one Pulumi stack.

    Start here, with no AWS account:
      tfeks init demo && cd demo   makes a project with an example
      tfeks run                    trains it on this machine

    Then on AWS, as docs/quickstart.md in the tfeks repository shows:
      tfeks doctor                 checks tools, credentials and GPU quota
      pulumi up                    makes the cluster and starts the run
      tfeks logs -f                follows the run
      tfeks fetch                  downloads the model
    """
    if version:
        print("tfeks", metadata.version("tfeks"))
        raise typer.Exit


def application(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_tfeks,
        invoke_without_command=True,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        module = f"{name}_" if keyword.iskeyword(name) else name
        app.command(name, rich_help_panel=COMMANDS[name])(import_module(f"{__package__}.{module}").command)
    return app


def main() -> None:
    # Only the chosen module is imported: `validate` should not wait for the Kubernetes and AWS clients.
    chosen = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    for number in (signal.SIGTERM, signal.SIGHUP):  # these must clean up as Ctrl-C does
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        application(chosen or COMMANDS)(prog_name="tfeks")
    except ConfigError as error:
        for problem in error.problems:
            say(f"error: {problem}", "red")
        sys.exit(2)
    except Failure as error:
        say(f"error: {error}", "red")
        sys.exit(error.status)
    except BrokenPipeError:
        os._exit(141)  # a normal exit would fail once more, flushing standard output
    except OSError as error:
        say(f"error: {error}", "red")
        sys.exit(1)
