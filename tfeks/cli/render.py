"""`tfeks render`."""

import re
import sys
from typing import Any

import yaml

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


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None
        if re.search("[\x85\u2028\u2029]", data):  # line breaks to YAML, unless escaped
            style = '"'
        elif "\n" in data:
            style = "|"
        elif re.fullmatch(r"[yYnN]|[-+]?[.0-9][-+\w.]*", data):  # kubectl reads 1e-3 and y as other types
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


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
        yaml.dump_all(objects, sys.stdout, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=2**20)
