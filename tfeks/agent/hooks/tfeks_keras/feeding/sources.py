"""Choosing how the workers get the batches of what a script has given to `fit` or `evaluate`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .. import refusals, speed, task
from ..peers import control
from .agreeing import Agreed
from .batches import Batch
from .feed import Feed, FeedAhead
from .py_dataset import Turns

_calls: list[ExitStack] = []


@contextmanager
def closing() -> Iterator[None]:
    """Ends the threads of the sources that are made meanwhile."""
    with ExitStack() as stack:
        _calls.append(stack)
        stack.callback(_calls.pop)
        yield


class Source:
    """Stands where Keras expects a dataset."""

    def __init__(self, spec: Any, start: Callable[[], Any]) -> None:
        self.spec, self._start = spec, start
        self.starts_at_once = False  # Keras also begins passes that it never reads, and those move a shuffle on

    def __iter__(self) -> Feed:
        start = functools.cache(self._start)
        if self.starts_at_once:
            start()
        return (FeedAhead if task.WORKERS > 1 else Feed)(self.spec, start)


def undivided(spec: Any, start: Callable[[], Iterator[Batch]]) -> Source:
    return Source(spec, (lambda: Agreed(start())) if task.WORKERS > 1 else start)


def of_py_dataset(spec: Any, model: Any, adapter: Any, convert: Callable[[Any], Any]) -> Source:
    turns = Turns(model, adapter, convert)
    _calls[-1].callback(turns.close)
    return Source(spec, turns.start)


def of_dataset(model: Any, dataset: Any, *, is_scripts: bool = True) -> Source:
    """Batches are flat lists of tensors. A pipeline of Keras's own only picks rows from arrays, or calls Python."""
    import tensorflow as tf

    from . import tensors

    with tf.device("CPU:0"):
        if is_scripts and task.WORKERS > 1 and (maker := _maps(model, dataset)):
            _calls[-1].callback(maker.close)
            source = Source(dataset.element_spec, maker.start)
        else:
            source = undivided(dataset.element_spec, tensors.batches_of(dataset, compared=task.WORKERS > 1))
    source.starts_at_once = is_scripts and task.backend() == "tensorflow"
    return source


def _maps(model: Any, dataset: Any) -> Any:
    from . import maps, pipeline

    maker, cause = None, ""
    try:
        split = pipeline.split(dataset)
        maker = maps.Maps(model, dataset, split) if split.has_maps else None
        cause = split.obstacle and f"every worker runs the input pipeline as far as its `{split.obstacle}`"
    except Exception as error:  # tf.data has more kinds of stage and of element than we know
        cause = f"every worker runs the whole pipeline, which cannot be split ({refusals.summary(error)})"
    if len(set(control.gather("the input", maker and (maker.by_rows, maker.is_dense)))) > 1:
        maker, cause = None, "the workers have built different pipelines"
    if cause:
        speed.note_undivided(cause)
    return maker


def note_stream(adapter: Any) -> None:
    """For an input that can only be read from its start."""
    if task.WORKERS > 1 and type(adapter).__name__ != "ArrayDataAdapter":
        kind = type(adapter).__name__.removesuffix("Adapter").replace("GeneratorData", "generator")
        speed.note_undivided(f"every worker reads the whole {kind}")
