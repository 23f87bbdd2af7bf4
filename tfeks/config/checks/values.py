"""Refusals of hyperparameters that would not reach the script as they were written."""

import json
from collections.abc import Iterator
from typing import Any

from ..flags.delivery import Delivery
from ..flags.options import Parser, folded
from ..flags.wording import Unsayable
from ..models import RunSpec
from ..problems import Problem, nearest, show
from . import Checks

checks = Checks[RunSpec]()
_READS = tuple(
    f"training.{key}"
    for key in (
        *("hyperparameters", "sweep", "hyperparameterFlags", "source", "command", "shell", "setup", "env"),
        *("strategy", "worker.command", "parameterServer.command", "evaluator.command"),
    )
)
UNREAD = (
    "tfeks finds nothing in the code that reads them. If the script takes flags, set hyperparameterFlags to argparse, "
    "click, absl, hydra, or true for plain --name=value. Otherwise read the JSON file at $TFEKS_HYPERPARAMETERS, or "
    "set `hyperparameterFlags: false` if the script gets them in another way."
)


def candidates(run: RunSpec) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """The key, the name and the values of each hyperparameter."""
    training = run.training
    for name, options in (
        {name: (value,) for name, value in training.hyperparameters.items()} | training.swept
    ).items():
        yield f"training.{'sweep' if name in training.sweep else 'hyperparameters'}.{name}", name, options


def is_unread(run: RunSpec) -> bool:
    training = run.training
    if not (run.code and training.source and (training.hyperparameters or training.sweep)) or run.stored:
        return False
    return "hyperparameter_flags" not in training.model_fields_set and not Delivery.of(run).reads_file


def _has_no_use_for_them(run: RunSpec) -> bool:
    """Such a script trains nothing, and its values only tell runs apart, as in a trial of the queue."""
    script = run.script
    if not script or not script.trees or script.libraries:
        return False
    signs = {folded(name).lower() for _, name, _ in candidates(run)} | {"argv", "subprocess", "system"}
    return signs.isdisjoint(folded(name).lower() for name in script.names)


@checks.reads(*_READS)
def _unread(run: RunSpec) -> Iterator[Problem]:
    if not is_unread(run) or _has_no_use_for_them(run):
        return
    if run.training.sweep:
        yield Problem("training.sweep", f"every trial would train with the same values, as {UNREAD}")
    elif run.script and run.script.libraries:  # otherwise it may be a wrapper of something that reads the file
        yield Problem("training.hyperparameters", f"would be ignored, as {UNREAD}")


@checks.reads(*_READS)
def _arrival(run: RunSpec) -> Iterator[Problem]:
    delivery, style = Delivery.of(run), run.training.hyperparameter_flags
    if style and any(candidates(run)) and None in delivery.receivers.values() and not delivery.reads_file:
        cause = "starts a shell script that would not pass the hyperparameter flags on"
        yield Problem("training.command", f'{cause}. In it, write "$@" after the program that takes them.')
        return
    owners: dict[str, str] = {}
    for key, name, options in candidates(run):
        try:
            # A script that also reads the file may take from there what no flag says, or what it has no option for.
            needed = [value for value in options if not ((value is None or value is False) and delivery.reads_file)]
            has_words = bool([word for value in needed for word in delivery.say(name, value)])
            if style not in (False, "hydra") and (
                (has_words and not delivery.parser.tolerant) or not delivery.reads_file
            ):
                _check_option(name, options, has_words, style, delivery.parser, owners)
            if style == "argparse" and not delivery.reads_file:
                _check_unseen_option(name, options, delivery.parser)
            if len({json.dumps(delivery.entry(name, value)) for value in options}) < len(options):
                yield Problem(key, f"{show(options)} gives the script a value twice. Remove the repeat.")
        except Unsayable as error:
            yield Problem(key, str(error))


def _check_option(
    name: str, options: tuple[Any, ...], has_words: bool, style: bool | str, parser: Parser, owners: dict[str, str]
) -> None:
    if not (found := parser.find(name)):
        if parser.complete and any(value is not None for value in options):
            raise Unsayable(_no_such_option(name, parser))
        return
    flag, option = found
    if option.before and has_words:
        fix = "Put it in the command" if option.before == "--" else 'With `shell: true`, write "$@" before that word'
        raise Unsayable(f"the script takes {flag} only before {option.before}, but tfeks would append it. {fix}.")
    if option.takes in ("one", "optional", "spaced") and owners.setdefault(option.dest, name) != name:
        raise Unsayable(f"sets {flag}, as {owners[option.dest]} does. Remove one.")
    if style is not True:
        return
    fix = f"Use `hyperparameterFlags: {parser.library if parser.library in ('click', 'absl') else 'argparse'}`."
    if flag != f"--{name}" and (parser.complete or parser.tolerant):
        raise Unsayable(f"becomes --{name}, but the script's option is {flag}. {fix}")
    if option.kind == "bool" and any(value is False for value in options):
        raise Unsayable(f"becomes {flag}=false, which type=bool reads as true. {fix}")
    if option.takes == "switch" and parser.library != "absl":
        raise Unsayable(f"becomes {flag}=VALUE, but that flag takes no value. {fix}")
    if option.takes in ("spaced", "repeated", "comma", "blank") and any(isinstance(each, list) for each in options):
        raise Unsayable(f"becomes one word of JSON, which {flag} would not split. {fix}")


def _check_unseen_option(name: str, options: tuple[Any, ...], parser: Parser) -> None:
    """A loop or a library may declare it, and the script would not complain if the value were lost."""
    if parser.library != "argparse" or parser.find(name):
        return
    if any(value is False for value in options):
        cause = f"false would leave --{name} out, and tfeks cannot see whether its default is off"
        raise Unsayable(f"{cause}. Remove the key, and put the script's flag for off in the command if it needs one.")
    if parser.tolerant and any(value is not None for value in options):
        cause = f"tfeks finds no option --{name}, and parse_known_args drops an unknown one"
        raise Unsayable(f"{cause}. If the script has it, set `hyperparameterFlags: true` to pass it unchecked.")


def _no_such_option(name: str, parser: Parser) -> str:
    known = [flag for option in parser.options for flag in option.flags]
    longer = [flag for flag in known if flag.startswith(f"--{name}")]
    if len(longer) == 1 and parser.library == "argparse":
        cause = f"the script has no option --{name}, and would take it for {longer[0]}"
        return f"{cause}. Write {longer[0][2:]}, or remove it."
    names = {folded(each).replace("_", ""): folded(each) for each in (*known, *(o.dest for o in parser.options))}
    if match := nearest(name, names):
        return f"the script has no option --{name}. Did you mean {names[match]}?"
    listed = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
    return f"the script has no option --{name}. Remove it, or use one of its options: {listed or 'it has none'}."
