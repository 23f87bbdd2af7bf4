"""The time to the first training step, and to the next one after a parameter server is killed."""

from functools import partial
from typing import Any

from .measure import interleave, report
from .trainer import start

ROUNDS = 5
ALONE: dict[str, Any] = {"strategy": "all-reduce", "worker": {"replicas": 1}}


def main() -> None:
    start(by_hand=True, **ALONE)  # warms the file cache
    got = interleave(
        ROUNDS,
        four_by_hand=partial(start, by_hand=True),
        four=partial(start, recover=True),
        one_by_hand=partial(start, by_hand=True, **ALONE),
        one_checked=partial(start, gpus=1, **ALONE),
    )
    four, one = got["four_by_hand"]["first"], got["one_by_hand"]["first"]
    report("Time to first step, four tasks", got["four"]["first"], four, "s", "<= 1.10")
    report("Time to first step, one worker and its GPU check", got["one_checked"]["first"], one, "s", "<= 1.10")
    report("Server killed, until the next step", got["four"]["recovery"], four, "s", "<= 1.2")
