"""Workers that do not talk to each other."""

from .all_reduce import AllReduce
from .base import Strategy


class Independent(Strategy):
    name = "independent"
    default_image = AllReduce.default_image
    frameworks = ("tensorflow", "torch")
    runs_together = False
