"""Finds the subcommand and turns errors into one line and an exit status."""

import importlib
import os
import signal
import sys

import typer

from ..config import ConfigError
from ..errors import Failure
from .common import say

# Each is the function `command` of the module with its name.
COMMANDS = (
    *("init", "validate", "render", "run", "cost", "doctor"),
    *("status", "logs", "wait", "upload", "fetch", "tensorboard", "comment"),
)


def application(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Distributed TensorFlow on EKS GPUs, from one Pulumi stack.")(lambda: None)
    for name in names:
        app.command(name)(importlib.import_module(f"{__package__}.{name}").command)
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
