"""The example's steady throughput. A shared machine's speed drifts, so the sides take turns of about a second."""

from collections import defaultdict
from contextlib import ExitStack

from .measure import interleave, report
from .trainer import Trainer

SETS, TURNS = 2, 25  # sets of processes, and turns of each


def main() -> None:
    rates = defaultdict[str, list[float]](list)
    for _ in range(SETS):
        with ExitStack() as cleanup:
            sides = {
                "hand": Trainer(cleanup, by_hand=True).turn,
                "launcher": Trainer(cleanup).turn,
                "unbatched": Trainer(cleanup, by_hand=True, hyperparameters={"steps_per_call": 1}).turn,
            }
            for turn in sides.values():
                turn()  # warms up
            for name, samples in interleave(TURNS, **sides).items():
                rates[name] += samples["rate"]
    report("Steady throughput", rates["launcher"], rates["hand"], "steps/s", ">= 0.98")
    report("The example's throughput", rates["hand"], rates["unbatched"], "steps/s", ">= 1.8")
