"""`tfeks init`."""

import json
import shlex
import shutil
from importlib import metadata
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import url2pathname

import typer

from ..config.source import example
from ..errors import Failure, UsageError
from .common import HERE, CwdOption

_FILES = {
    "Pulumi.yaml": """\
name: tfeks
description: Distributed TensorFlow on EKS GPUs
runtime:
  name: python
  options:
    virtualenv: .venv
config:
  # Nothing may land on whatever cluster the laptop's kubeconfig points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
""",
    "Pulumi.dev.yaml": """\
config:
  aws:region: us-west-2
  tfeks:training:
    name: digits
    source: src
    command: [python, train.py]
    hyperparameters:
      learning_rate: 0.003
    worker:
      replicas: 2
      gpus: 1
""",
    "__main__.py": """\
from pathlib import Path

import pulumi

from tfeks.infra import deploy, load_config

config = load_config(Path(__file__).parent)
for name, value in deploy(config).items():
    pulumi.export(name, value)
""",
    ".gitignore": "__pycache__/\n.env\n.tfeks/\n.venv/\n",
}


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")], cwd: CwdOption = HERE
) -> None:
    """Make a new project, with a copy of the example in src/."""
    target = cwd / directory
    if target.exists() and (not target.is_dir() or any(path.name != ".git" for path in target.iterdir())):
        raise UsageError(f"{target} is not an empty folder. Name a new one.")
    requirement, archive = _own_source()
    shutil.copytree(example("digits"), target / "src", ignore=shutil.ignore_patterns("__pycache__"))
    if archive:
        (target / "vendor").mkdir()
        shutil.copyfile(archive, target / "vendor" / archive.name)
    for name, text in (_FILES | {"requirements.txt": f"{requirement}\n"}).items():
        (target / name).write_text(text, encoding="utf-8")
    print(f"Made {target}. The training script is src/train.py.\n")
    print(f"  cd {shlex.quote(str(target))}")
    print("  tfeks run                # train on this machine")
    print("  pulumi install && pulumi stack init dev && tfeks doctor && pulumi up")
    print("\nEvery tfeks project has the Pulumi name tfeks, so in one backend each needs stack names of its own.")


def _own_source() -> tuple[str, Path | None]:
    """A requirement for exactly this tfeks, and the file to copy into the project for it, if any.

    It is never the bare name: tfeks is on no public index, where a stranger could register it.
    """
    # In a checkout the build's own metadata, which has no origin, can come first.
    origins = (found.read_text("direct_url.json") for found in metadata.distributions(name="tfeks"))
    origin = json.loads(next(filter(None, origins), "{}"))
    if not origin:
        raise Failure("cannot tell where tfeks was installed from. Install it from a wheel's path or a git URL.")
    url, folder = origin["url"], f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    if vcs := origin.get("vcs_info"):
        return f"tfeks @ {vcs['vcs']}+{url}@{vcs['commit_id']}{folder}", None
    if "archive_info" in origin and url.startswith("file:"):
        # A copy, because a path on this machine is of no use to a colleague or to CI.
        archive = Path(url2pathname(urlsplit(url).path))
        if not archive.is_file():
            raise Failure(f"tfeks was installed from {archive}, which is gone. Put it back, or install again.")
        return f"./vendor/{archive.name}", archive
    return f"tfeks @ {url}{folder}", None
