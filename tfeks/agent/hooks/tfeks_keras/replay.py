"""Bringing a fit's input and the script's random generators to where a checkpoint left them.

An input pipeline reads ahead and may draw random numbers as it does, so its position cannot be saved. It is reached
again instead: the generators are noted at each end of an epoch, and the batches of the last epoch are read once more.
"""

from __future__ import annotations

from typing import Any

from .epochs import Epochs
from .generators import Generators, States
from .kinds import is_dataset


class Replay:
    def __init__(self, model: Any, options: dict[str, Any]) -> None:
        """At the start of a fit, before anything has drawn a number."""
        self.epoch = self.validations = 0  # how many this fit has done
        self._model, self._options = model, options
        self._generators = Generators(model)
        self._start = self._noted = self._generators.read()
        self._edges: dict[tuple[int, str], States] = {}  # each has what changed since the one before

    def follow(self, epochs: Epochs) -> None:
        if not epochs.steps_per_epoch:  # such a stream is read again from its start
            epochs.at_edge = self._at_edge

    def _at_edge(self, edge: str) -> None:
        is_repeated = (self.epoch, edge) in self._edges
        self._noted = self._noted | self._edges.setdefault((self.epoch, edge), self._generators.changed(self._noted))
        if is_repeated:
            self._generators.write(self._noted)

    def state(self) -> dict[str, Any]:
        counts = {"done": self.epoch, "validations": self.validations}
        return {**counts, "generators": self._generators.changed(self._start), "edges": dict(self._edges)}

    def skip_epochs(self, epochs: Epochs, saved: dict[str, Any]) -> None:
        self._edges = saved["edges"]
        self._noted = self._generators.read() if epochs.steps_per_epoch else self._noted
        while self.epoch < saved["done"]:
            epochs.skip_epoch()
            self.epoch += 1
        self.validations = saved["validations"]
        if is_dataset(data := self._options.get("validation_data")):  # it may be shuffled too
            steps, at_once = self._options.get("validation_steps"), epochs.steps_per_execution
            validation = type(epochs)(self._model, x=data, steps_per_epoch=steps, steps_per_execution=at_once)
            for _ in range(self.validations):
                validation.reset()
                validation.skip_epoch()

    def end(self, saved: dict[str, Any], *, reading: bool) -> None:
        """While the pipeline is `reading`, the generators that it has moved are its own, and are where they belong."""
        moved = self._generators.changed(self._noted) if reading else {}
        if "generators" in saved:
            states = self._start | saved["generators"]
            self._generators.write({key: value for key, value in states.items() if key not in moved})
