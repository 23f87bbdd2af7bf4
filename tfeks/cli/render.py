"""`tfeks render`."""

from ..manifests import build
from ..manifests.namespace import SECRET
from .common import (
    HERE,
    CwdOption,
    FileArgument,
    JsonOption,
    SetOption,
    StackOption,
    load_config,
    print_json,
    run_keys,
    say,
)
from .yaml_text import dump


def command(
    file: FileArgument = None,
    settings: SetOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Print the run's Kubernetes objects, as YAML that `kubectl apply` accepts."""
    config = load_config(cwd, stack, run_keys(cwd, file, settings))
    objects = build(config).objects
    if config.training.secret_env:
        say(f"The Secret {SECRET}{config.run.platform.suffix} is left out: only `pulumi up` handles its values.")
    if as_json:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(*(f"---\n{dump(each)}" for each in objects), sep="", end="")
