"""A new project, made of the files in templates/ and an example."""

import io
import json
import os
import shutil
import zipfile
from importlib import metadata
from pathlib import Path
from string import Template

from .config.source import example
from .errors import UsageError
from .strategies import STRATEGIES

EXAMPLES = {"digits": STRATEGIES["parameter-server"]} | {n: s for n, s in STRATEGIES.items() if s.example == n}
_HYPERPARAMETERS = {"digits": "\n      learning_rate: 0.003", "pytorch": "\n      learning_rate: 0.01"}  # as YAML
_PACKAGE = Path(__file__).parent
_TEMPLATES = {
    "Pulumi.yaml": "Pulumi.yaml",
    "Pulumi.dev.yaml": "Pulumi.dev.yaml",
    "__main__.py": "program.py.txt",
    "tests/test_stack.py": "test_stack.py.txt",
    ".github/workflows/preview.yml": "preview.yml",
    ".gitignore": "gitignore",
}
_WHEEL_METADATA = ("METADATA", "WHEEL", "entry_points.txt", "LICENSE")


def create(target: Path, name: str) -> tuple[list[str], list[str]]:
    """Adds what `target` lacks. Returns the added paths, and what the user still has to do."""
    if name not in EXAMPLES:
        raise UsageError(f"--example {name}: use one of {', '.join(EXAMPLES)}.")
    if target.exists() and not target.is_dir():
        raise UsageError(f"{target} is not a folder.")
    if (target / "Pulumi.yml").exists():
        raise UsageError(f"a new Pulumi.yaml would hide {target / 'Pulumi.yml'}. Name another folder.")
    strategy = EXAMPLES[name]
    requirement, vendored = _own_requirement()
    texts = {path: (_PACKAGE / "templates" / file).read_text(encoding="utf-8") for path, file in _TEMPLATES.items()}
    texts["requirements.txt"] = f"{requirement}\npytest\n"
    texts["Pulumi.dev.yaml"] = Template(texts["Pulumi.dev.yaml"]).substitute(
        example=name,
        strategy=strategy.name,
        image=strategy.default_image,
        requirements=", ".join(strategy.example_requirements),
        hyperparameters=_HYPERPARAMETERS.get(name, " {}"),
    )

    added, warnings = [], []
    if os.path.lexists(target / "src"):
        warnings.append("kept src, and added no example. In Pulumi.dev.yaml, set `command` and `strategy` for it.")
    else:
        shutil.copytree(example(name), target / "src", ignore=shutil.ignore_patterns("__pycache__"))
        added.append("src/train.py")
    for path, content in ({path: text.encode() for path, text in texts.items()} | vendored).items():
        file = target / path
        if not os.path.lexists(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            added.append(path)
        elif path in ("requirements.txt", ".gitignore"):
            present = file.read_bytes().splitlines()
            if missing := [line.decode() for line in content.splitlines() if line not in present]:
                warnings.append(f"kept {path}. Add these lines to it:\n  " + "\n  ".join(missing))
        elif not file.is_file() or file.read_bytes() != content:
            warnings.append(f"kept {path}. To see the one that tfeks writes, run `tfeks init` on a new folder.")
    if requirement.startswith("tfeks @ file:"):
        warnings.append(
            "this tfeks runs from a clone, and the project will point at that folder, which CI cannot reach. "
            "After `pip install .` in the clone, `tfeks init` gives the project a copy instead."
        )
    return added, warnings


def _own_requirement() -> tuple[str, dict[str, bytes]]:
    """A requirement for exactly this tfeks, and the files that it refers to.

    It is never the bare name: tfeks is on no public index, where a stranger could register it.
    """
    if (_PACKAGE.parent / "examples/digits").is_dir() and not (_PACKAGE / "examples").is_dir():
        return f"tfeks @ {_PACKAGE.parent.as_uri()}", {}
    installed = metadata.distribution("tfeks")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"tfeks @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}{folder}", {}
    # A copy, because a path on this machine is of no use to a colleague or to CI.
    path = f"vendor/tfeks-{installed.version}-py3-none-any.whl"
    return f"./{path}", {path: _wheel(installed)}


def _wheel(installed: metadata.Distribution) -> bytes:
    """The installed files, without what the installer added."""
    info, content, record = f"tfeks-{installed.version}.dist-info", io.BytesIO(), []
    with zipfile.ZipFile(content, "w") as wheel:
        for file in sorted(installed.files or ()):
            top = file.parts[0]
            if file.hash and (top == "tfeks" or (top == info and file.name in _WHEEL_METADATA)):
                wheel.writestr(zipfile.ZipInfo(str(file)), file.read_binary(), zipfile.ZIP_DEFLATED)
                record.append(f"{file},{file.hash.mode}={file.hash.value},{file.size}\n")
        wheel.writestr(zipfile.ZipInfo(f"{info}/RECORD"), "".join(record) + f"{info}/RECORD,,\n")
    return content.getvalue()
