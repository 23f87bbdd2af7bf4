"""Workers that do not talk to each other."""

from .all_reduce import AllReduce
from .base import TENSORFLOW, TORCH, Strategy


class Independent(Strategy):
    name = "independent"
    default_image = AllReduce.default_image
    frameworks = (TENSORFLOW, TORCH)
    runs_together = False
