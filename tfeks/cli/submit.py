"""`tfeks submit`."""

from typing import Annotated

import typer

from ..backends.status import DONE
from ..cost import dollars
from . import logs
from .common import HERE, CwdOption, SetOption, StackOption, WordsArgument, say, split_command
from .connection import open_client

_ADVICE = {"succeeded": "has succeeded", "failed": "has failed; `tfeks retry` starts it again"}
_ADVICE["stopped"] = "was stopped; `tfeks retry` starts it again"
_ADVICE["pruned"] = "was pruned; `tfeks retry` trains it to its end"


def command(
    words: WordsArgument = None,
    settings: SetOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print the output until the runs end.")] = False,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
) -> None:
    """Queue a run or a sweep without Pulumi, and print the ids."""
    file, typed = split_command(words, "submit -- python train.py")
    with open_client(cwd, stack) as client:
        submission = client.submit(file, settings or (), command=typed)
        print(*submission.ids, sep="\n", flush=True)
        for run, state in submission.unchanged.items():
            say(f"{run} {_ADVICE.get(state, f'is already {state}')}. Nothing has changed for it.")
        if len(submission.unchanged) < len(submission.ids):
            say(f"Submitted. Worst-case cost: {dollars(submission.worst_case_usd)}.")
        for run in submission.ids if follow else ():
            logs.show(client.logs(run, follow=True))
        if follow and any(each.state not in DONE for run in submission.ids for each in client.wait(run)):
            raise typer.Exit(1)
