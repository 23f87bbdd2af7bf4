"""Deploys a stack of its own in your AWS account, trains, loses a node, parks, unparks, fetches and destroys."""

import argparse
import math
import os
import platform
import re
import secrets
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from tests.aws import leftovers
from tests.aws.shell import Shell, StepFailed
from tests.aws.steps import Stack
from tests.support import REPOSITORY

_DESTROY_MINUTES = 90
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Outcome(NamedTuple):
    step: str
    result: str  # passed, failed, interrupted or skipped
    seconds: float = 0
    remark: str = ""


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="make test-aws", description=__doc__)
    parser.add_argument("--region", default=os.environ.get("AWS_REGION", "us-west-2"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in aws:profile=ml")
    parser.add_argument("--folder", type=Path, help="for the project, Pulumi's state, the log and the report")
    options, name = parser.parse_args(arguments), f"test-{secrets.token_hex(3)}"
    folder = (options.folder or REPOSITORY / ".tfeks" / name).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".venv").exists():
        (folder / ".venv").symlink_to(sys.prefix)
    variables = {
        "PULUMI_BACKEND_URL": (folder / "state").as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "",
        "PULUMI_STACK": name,
    }
    shell = Shell(folder, variables)
    shell.deadline = time.monotonic() + 600
    try:
        stack = Stack(shell, name, options.region, options.set)
        if not _agrees(stack, name, options.region):
            raise StepFailed("You did not type yes")
    except (StepFailed, EOFError, KeyboardInterrupt) as error:
        print(f"{error}\nNothing was made in AWS.", file=sys.stderr)
        return 2

    outcomes, left = _live(stack, shell)
    is_clean = not left and outcomes[-1].result == "passed"
    text = report(name, options.region, outcomes, left)
    (folder / "report.md").write_text(text)
    _say(f"\n{text}\nThis report is in {folder / 'report.md'}, and the commands' output in {shell.log}.")
    if not is_clean:
        again = shlex.join([*map("=".join, variables.items()), "pulumi", "-C", str(folder), "destroy"])
        _say(f"What is left behind may be billing. Delete it in the console, or try again: env {again}")
    return int(not is_clean or any(each.result != "passed" for each in outcomes))


def _say(text: str) -> None:
    with suppress(OSError, RuntimeError):  # the terminal may have been closed, or a signal have come within a print
        print(text, flush=True)


def _agrees(stack: Stack, name: str, region: str) -> bool:
    hours = (sum(minutes for _, minutes in stack.steps.values()) + _DESTROY_MINUTES) / 60
    idle, training = stack.cost["idle_usd_per_hour"], stack.cost["training_usd_per_hour"]
    if idle is None or training is None:
        raise StepFailed("tfeks has no price for those nodes")
    # As if the GPU nodes were never released, and with a dollar for disks, traffic and logs.
    worst = math.ceil((idle + training) * hours + 1)
    print(f"This makes the stack {name} in {region}, with an EKS cluster and two GPU nodes, and then destroys it.")
    print(f"It gives up within {hours:.1f} hours, and costs at most about ${worst} at the catalog's prices.")
    print("Keep this machine awake: whatever is not destroyed goes on billing.")
    return input("Type yes to go on: ").strip().lower() == "yes"


def _live(stack: Stack, shell: Shell) -> tuple[list[Outcome], list[str]]:
    """A signal ends the step, unless that is `destroy`."""

    def on_signal(*_: object) -> None:
        shell.is_interrupted = is_interruptible
        _say("Wait: the stack is about to be destroyed.")

    is_interruptible = True
    for number in _SIGNALS:
        signal.signal(number, on_signal)
    outcomes: list[Outcome] = []
    for name, (step, minutes) in stack.steps.items():
        goes_on = all(each.result == "passed" for each in outcomes)
        outcomes.append(_take(shell, name, step, minutes) if goes_on else Outcome(name, "skipped"))
    is_interruptible = shell.is_interrupted = False
    outcomes.append(_take(shell, "destroy", stack.destroy, _DESTROY_MINUTES))
    try:
        return outcomes, list(leftovers.everything(stack.account))
    except Exception as error:  # the report is wanted all the more
        return outcomes, [f"unknown, as AWS gave no answer: {error}"]


def _take(shell: Shell, name: str, step: Callable[[], str], minutes: int) -> Outcome:
    began = time.monotonic()
    shell.deadline = began + minutes * 60
    _say(f"{time.strftime('%H:%M')} {name}...")
    try:
        result, remark = "passed", step()
    except Exception as error:  # whatever it is, the stack must go
        result, remark = "failed", str(error) if isinstance(error, StepFailed) else repr(error)
        if shell.is_interrupted:
            result, remark = "interrupted", ""
    return Outcome(name, result, time.monotonic() - began, remark)


def report(name: str, region: str, outcomes: Sequence[Outcome], left: Sequence[str]) -> str:
    """Markdown, without the account's id, the caller's name or the home folder."""
    versions = ", ".join(f"{each} {version(each)}" for each in ("tfeks", "pulumi", "pulumi-aws", "pulumi-eks"))
    lines = [f"`make test-aws`, stack {name} in {region}: {versions}, on {platform.system()}.", ""]
    lines += ["| Step | Result | Time | Remark |", "|---|---|--:|---|"]
    for step, result, seconds, remark in outcomes:
        lines.append(
            f"| {step} | {result} | {seconds // 60:.0f}:{int(seconds % 60):02} | {remark * (result == 'passed')} |"
        )
    lines += ["", f"Left behind: {', '.join(left) or 'nothing'}."]
    for each in (each for each in outcomes if each.result == "failed"):
        lines += ["", f"{each.step}:", "```text", each.remark, "```"]
    text = re.sub(r"\b(user|assumed-role)/[\w+=,.@/-]+", r"\1/NAME", "\n".join(lines).replace(str(Path.home()), "~"))
    return re.sub(r"\b\d{12}\b", "ACCOUNT", text) + "\n"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
