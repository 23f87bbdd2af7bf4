"""The ways to distribute a run. The pods get this package too, so it keeps to Python 3.9's standard library.

To add one, write a file with a subclass of `Strategy`, and list it here.
"""

from .all_reduce import AllReduce
from .base import Strategy, TaskContext
from .independent import Independent
from .keras import Keras
from .parameter_server import ParameterServer
from .pytorch import PyTorch

STRATEGIES = {each.name: each for each in (ParameterServer(), Keras(), AllReduce(), Independent(), PyTorch())}

__all__ = ["STRATEGIES", "Strategy", "TaskContext"]
