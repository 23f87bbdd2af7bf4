"""Installs `training.requirements` on the volume, in a virtual environment that builds on the image's packages."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .children import Child
from .output import Redactor, say, tail_text
from .record import Fatal
from .spec import Spec

# The image's builds of these match its CUDA libraries, and another build may not.
_FRAMEWORKS = ("tensorflow", "torch")
_DESCRIBE = """
import importlib.metadata, importlib.util, json, site, sys
names = {"tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-macos", "tf-nightly", "torch"}
found = {(d.metadata["Name"] or "").lower().replace("_", "-"): d.version for d in importlib.metadata.distributions()}
print(json.dumps({
    "pins": [f"{name}=={found[name]}" for name in sorted(names & found.keys())],
    "modules": [name for name in ["pip", *sys.argv[1:]] if importlib.util.find_spec(name)],
    "sites": site.getsitepackages(),
}))
"""


def install(spec: Spec, environment: dict[str, str], code: Path | None) -> dict[str, str]:
    """Returns the variables that put the packages in reach. The caller holds the run's lock."""
    if not spec.settings["requirements"]:
        return {}
    interpreter = hashlib.sha256(f"{sys.executable} {sys.version}".encode()).hexdigest()[:8]
    root = spec.private_dir / f"packages-{interpreter}"  # a local run may come back with another --python
    site = root / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    if not (root / "complete").exists():
        say("installing training.requirements")
        shutil.rmtree(root, ignore_errors=True)
        _install(spec, root, site, environment, code)
        (root / "complete").touch()
    # PYTHONPATH is for the image's own programs, such as torchrun, which start the image's interpreter.
    first = {"PATH": root / "bin", "PYTHONPATH": site}
    return {name: os.pathsep.join(filter(None, [str(path), environment.get(name)])) for name, path in first.items()}


def _install(spec: Spec, root: Path, site: Path, environment: dict[str, str], code: Path | None) -> None:
    def run(*command: str) -> None:
        child = Child(list(command), environment, code)
        child.kill_after(spec.start_timeout)
        with child.output:
            output = tail_text(Redactor(spec.secret_values).feed(child.output.read(), last=True))
        status = child.wait()
        if status:
            errors = [line.strip() for line in output.splitlines() if line.lower().startswith("error")]
            cause = errors[0] if errors else f"the installer's status was {status}"
            late = f"the installer was killed, for lack of memory or at timeouts.start ({spec.start_timeout} s)"
            raise Fatal(f"cannot install training.requirements: {late if status < 0 else cause}", output)

    describe = [sys.executable, "-I", "-c", _DESCRIBE, *_FRAMEWORKS]
    image: dict[str, Any] = json.loads(subprocess.check_output(describe))
    run(sys.executable, "-I", "-m", "venv", *(["--without-pip"] if "pip" in image["modules"] else []), str(root))
    # --system-site-packages would skip the image's packages if those are in a virtual environment themselves.
    (site / "image.pth").write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in image["sites"]))

    # In the code's folder, so that `-r other.txt` and `./wheels/x.whl` mean what they mean there.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=code or spec.scratch_dir, suffix=".txt") as file:
        file.write("\n".join(spec.settings["requirements"]))
        file.flush()
        # With the image's framework as a requirement, pip keeps it and keeps its dependencies compatible.
        pins = [] if "--hash" in str(spec.settings["requirements"]) else image["pins"]
        options = ["--no-input", "--disable-pip-version-check", "--progress-bar=off", "--no-compile"]
        run(str(root / "bin/python"), "-m", "pip", "install", *options, *pins, "-r", file.name)

    for name in _FRAMEWORKS:
        if name in image["modules"] and (site / name / "__init__.py").exists():
            raise Fatal(f"training.requirements would replace the image's {name}. Remove it, or change training.image")
