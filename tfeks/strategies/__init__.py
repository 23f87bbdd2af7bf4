"""The ways to distribute a run. The pods get this package too, so it keeps to Python 3.9's standard library.

To add one, put a file here with a subclass of `Strategy`.
"""

from importlib import import_module
from pathlib import Path

from .base import Strategy, TaskContext


def _find() -> dict[str, Strategy]:
    modules = [import_module(f".{file.stem}", __name__) for file in sorted(Path(__file__).parent.glob("[a-z]*.py"))]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    found = {each.name: each for each in classes if issubclass(each, Strategy) and each is not Strategy}
    return {name: found[name]() for name in sorted(found)}


STRATEGIES = _find()

__all__ = ["STRATEGIES", "Strategy", "TaskContext"]
