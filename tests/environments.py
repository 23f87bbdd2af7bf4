"""The Python environments that tests train in. Run as a module, it installs the named ones, or all, ahead of time."""

import sys
from collections.abc import Callable
from pathlib import Path

from tests.tools import conda_bin, python_with
from tfeks.backends.local import environment
from tfeks.catalog import versions
from tfeks.config.run import TrainingSpec


def _default() -> Path:
    """The very environment that `tfeks run` builds for the default image."""
    return environment.built(TrainingSpec(), cuda=False)


def _torch() -> Path:
    """The default image's PyTorch. PyPI's build brings several GB of CUDA libraries."""
    version = versions.PYTORCH_IMAGE.partition(":")[2].partition("-")[0]
    return conda_bin(f"pytorch-cpu={version}", "python=3.11", "pip", "numpy", "lightning") / "python"


BUILDERS: dict[str, Callable[[], Path]] = {
    "default": _default,
    "tensorflow-2.17": _default,
    "tensorflow-newest": lambda: python_with("tensorflow"),
    "torch": _torch,
    "jax": lambda: environment.built(TrainingSpec(strategy="jax"), cuda=False),
    "keras-on-jax": lambda: python_with("jax", "keras"),
    "default-with-jax": lambda: python_with("tensorflow==2.17.0", f"keras=={versions.KERAS}", "jax"),
    "mpich": lambda: python_with("mpich", "mpi4py"),
    "openmpi": lambda: python_with("openmpi", "mpi4py"),
}


def python(name: str) -> Path:
    return BUILDERS[name]()


if __name__ == "__main__":
    for each in sys.argv[1:] or BUILDERS:
        python(each)
