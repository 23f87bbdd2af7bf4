"""`tfeks validate`."""

from ..config import ConfigError, Problem, load
from ..manifests import runs
from .common import HERE, CwdOption, FileArgument, JsonOption, SetOption, StackOption, load_config, print_json, run_keys


def command(
    file: FileArgument = None,
    settings: SetOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Check the stack file offline, and list every problem."""
    try:
        config = (
            load(cwd, stack, overrides=run_keys(cwd, file, settings))
            if as_json
            else load_config(cwd, stack, run_keys(cwd, file, settings))
        )
    except ConfigError as error:
        if as_json:
            _report(error.problems, (), None)
        raise
    ids = None if config.partial else [run.id for run in runs(config.run)]
    if as_json:
        _report((), config.warnings, ids)
    elif ids is None:
        print("The stack file is valid. The run id is unknown, because Pulumi ESC may add values.")
    elif ids:
        print(f"The stack is valid. {'Run' if len(ids) == 1 else f'{len(ids)} runs'}: {', '.join(ids)}")
    else:
        print("The stack is valid. Training is off.")


def _report(problems: tuple[Problem, ...], warnings: tuple[Problem, ...], ids: list[str] | None) -> None:
    print_json(
        {
            "valid": not problems,
            "problems": [problem._asdict() for problem in problems],
            "warnings": [warning._asdict() for warning in warnings],
            "runs": ids,
        }
    )
