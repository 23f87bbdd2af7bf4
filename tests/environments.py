"""The Python environments that tests train in. Run as a module, it installs the named ones, or all, ahead of time."""

import sys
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
    for each in sys.argv[1:] or REQUIREMENTS:
        python(each)
