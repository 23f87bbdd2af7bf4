"""The Python that stands in for the image: the user's, or one built with the image's framework version."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ...agent.storage import locked
from ...catalog import versions
from ...config.run import TrainingSpec
from ...errors import Failure, UsageError
from ...strategies import STRATEGIES
from ..base import OnProgress, Progress


def given(python: str, cwd: Path) -> Path:
    found = shutil.which(os.path.join(cwd, os.path.expanduser(python)) if os.sep in python else python)
    if not found:
        raise UsageError(f"--python {python}: no such program.")
    return Path(os.path.abspath(found))  # not resolved: a virtual environment's python is a symlink


def requirement(training: TrainingSpec, *, cuda: bool) -> tuple[str, str]:
    """The framework of the image, mostly read from its name and tag, and the Pythons that it has wheels for."""
    for strategy in STRATEGIES.values():  # Keras may run on JAX's image
        if training.image == strategy.default_image and strategy.local_packages:
            return strategy.local_packages[cuda], ">=3.11"
    match = re.search(r"(tensorflow|torch)[^/:]*:v?([12])\.(\d+)(\.\d+)?", training.image)
    if not match:
        raise UsageError(
            f"cannot tell from its name which TensorFlow or PyTorch {training.image} has. "
            "Pass --python with an environment like that image's."
        )
    name, major, minor, patch = match.groups()
    version = f"{major}.{minor}{patch or '.*'}"
    if name == "torch":
        return f"torch=={version}", ">=3.10,<3.14"
    known = [pythons for since, pythons in versions.TENSORFLOW_PYTHONS.items() if since <= (int(major), int(minor))]
    return f"tensorflow{'[and-cuda]' if cuda else ''}=={version}", known[-1] if known else ">=3.9,<3.11"


def _keras(image: str, framework: str) -> list[str]:
    """The Keras that a pod of this image trains with, where that is known."""
    if image == versions.TENSORFLOW_IMAGE:
        return [f"keras=={versions.KERAS}"]
    version = versions.IMAGE_KERAS.get(framework.partition("==")[2])
    return [f"keras=={version}"] if version else []


def built(training: TrainingSpec, *, cuda: bool, progress: OnProgress = lambda _: None) -> Path:
    """Cached for all projects. An interrupted build is started over."""
    package, pythons = requirement(training, cuda=cuda)
    packages = [package, *_keras(training.image, package)]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tfeks"
    root = cache / f"environment-{hashlib.sha256(str(packages).encode()).hexdigest()[:12]}"
    python = root / "bin/python"
    with locked(root.with_suffix(".lock")):
        if not (python.exists() and (root / "complete").exists()):
            progress(Progress(f"Installing {package} in {root}. Later runs reuse it."))
            shutil.rmtree(root, ignore_errors=True)
            _uv("venv", "--no-project", "--python", pythons, str(root))
            _uv("pip", "install", "--python", str(python), "--compile-bytecode", *packages, "pip", "numpy")
            (root / "complete").touch()
    return python


def _uv(*arguments: str) -> None:
    done = subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"cannot build the training environment. Pass --python to use your own.\n{done.stderr.strip()}")
