"""Checks Pulumi's inputs with terraform-provider-aws, which pulumi-aws wraps. `tofu validate` reaches no account."""

import json
import re
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from tests.tools import cached, conda_bin

PACKAGES = ("terraform-provider-aws=6.46.0", "opentofu")
SOURCE = "registry.terraform.io/hashicorp/aws"
_RENAMED = {"aws:autoscaling/tag:Tag": "awsAutoscalingGroupTag"}


def _tofu(document: dict, *arguments: str) -> dict:
    programs = conda_bin(*PACKAGES)
    (plugin,) = (programs.parent / "plugins" / SOURCE).glob("*/*")
    with tempfile.TemporaryDirectory() as folder:
        required = {"terraform": {"required_providers": {"aws": {"source": SOURCE}}}}
        Path(folder, "main.tf.json").write_text(json.dumps(required | document, indent=1))
        Path(folder, ".tofurc").write_text(f'provider_installation {{ dev_overrides {{ "{SOURCE}" = "{plugin}" }} }}')
        environment = {"HOME": folder, "CHECKPOINT_DISABLE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        command = [programs / "tofu", *arguments, "-json"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("{"), done.stdout + done.stderr
    return json.loads(done.stdout)


@cache
def _schema() -> dict:
    def build(directory: Path) -> None:
        schema = _tofu({}, "providers", "schema")["provider_schemas"][SOURCE]
        directory.mkdir()
        (directory / "schema.json").write_text(json.dumps(schema))

    return json.loads((cached("aws-schema", PACKAGES, build) / "schema.json").read_text())


def _match(known: dict, *spellings: str) -> str | None:
    folded = {name.replace("_", ""): name for name in known}
    return next((folded[each.lower()] for each in spellings if each.lower() in folded), None)


def _literal(value: Any) -> Any:
    """Terraform would read ${ and %{ in a string as a template."""
    return json.loads(re.sub(r"([$%])\{", r"\1\1{", json.dumps(value)))


def _translate(inputs: dict, block: dict) -> dict:
    """Pulumi writes names in camel case, and in the plural for lists. An unknown name is left for the provider."""
    blocks, translated = block.get("block_types", {}), {}
    for key, value in inputs.items():
        singular = re.sub("ies$", "y", key), key.removesuffix("s"), key.removesuffix("es")
        name = _match(block.get("attributes", {}) | blocks, key, *singular * isinstance(value, list)) or key
        if name in blocks:
            items = value if isinstance(value, list) else [value]
            translated[name] = [_translate(item, blocks[name]["block"]) for item in items]
        else:
            translated[name] = _literal(value)
    return translated


def problems(entries: list[tuple[str, dict]]) -> list[list[str]]:
    """The provider's errors and warnings for each entry: the token of a resource or a lookup, and its inputs."""
    document: dict = {"resource": defaultdict(dict), "data": defaultdict(dict)}
    for number, (token, inputs) in enumerate(entries):
        _, module, member = token.split(":")
        section, schemas = ("data", "data_source") if member.startswith("get") else ("resource", "resource")
        known, member = _schema()[f"{schemas}_schemas"], member.removeprefix("get")
        kind = _match(known, f"aws{module.partition('/')[0]}{member}", f"aws{member}", _RENAMED.get(token, ""))
        assert kind, f"terraform-provider-aws has nothing like {token}"
        document[section][kind][f"entry{number}"] = _translate(inputs, known[kind]["block"])
    found: list[list[str]] = [[] for _ in entries]
    for each in _tofu({key: value for key, value in document.items() if value}, "validate")["diagnostics"]:
        if "development overrides" not in each["summary"]:
            where = re.search(r"\.entry(\d+)", f"{each.get('address')} {each.get('snippet', {}).get('context')}")
            assert where, each
            found[int(where[1])].append(f"{each['summary']} {each['detail']}")
    return found
