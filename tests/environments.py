"""The Python environments that tests train in. Run as a module, it installs them all ahead of time."""

from pathlib import Path

from tests.tools import python_with

REQUIREMENTS = {
    "tensorflow-2.17": ("tensorflow==2.17.0",),
    "tensorflow-newest": ("tensorflow",),
    "torch": ("torch==2.13.0",),
}


def python(name: str) -> Path:
    return python_with(*REQUIREMENTS[name])


if __name__ == "__main__":
    for each in REQUIREMENTS:
        python(each)
