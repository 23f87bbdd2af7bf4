"""YAML that kubectl and tfeks read back as the same values."""

import re
from typing import Any

import yaml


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


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=2**20)
