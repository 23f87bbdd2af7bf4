"""Dividing the calls of a model, and what its layers hand to the step on the way: added losses, and metrics."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from .. import task
from ..patches import wrap
from . import rows
from .replica import Replica, current, dividing

_worth_dividing: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
_rows: dict[int, rows.Rows] = {}  # of each local replica's call in progress


def install() -> None:
    wrap(keras.layers.Layer, "__call__", _call)
    wrap(keras.layers.Layer, "add_loss", _add_loss)
    _watch_updates(keras.metrics.Metric)
    keras.metrics.Metric.__init_subclass__ = classmethod(_on_subclass)


def named(layer: Any) -> str:
    return f"the layer {layer.name} ({type(layer).__name__})"


def _call(call: Callable[..., Any], layer: Any, /, *arguments: Any, **options: Any) -> Any:
    replica = current()
    if replica is None:
        return call(layer, *arguments, **options)
    parts = [] if replica.divided or not _is_worth_dividing(layer) else rows.with_rows((arguments, options))
    if not parts:
        return _noted(replica, layer, call(layer, *arguments, **options))
    if replica.count > 1:
        own = _rows[replica.number] = rows.Rows(replica, parts[0])
        arguments, options = own.take((arguments, options))
    with replica.inside(divided=True):
        outputs = _noted(replica, layer, call(layer, *arguments, **options))
    outputs = _with_whole_figures(replica, layer, outputs)
    return own.gather(outputs, named(layer)) if replica.count > 1 else outputs


def _with_whole_figures(replica: Replica, owner: Any, tree: Any) -> Any:
    """Single numbers have no rows to gather."""
    figures = [each for each in keras.tree.flatten(tree) if isinstance(each, tf.Tensor) and each.shape.rank == 0]
    wholes = [rows.whole_figure(replica, owner, f"figure {n}", each) for n, each in enumerate(figures)]
    return rows.replaced(tree, figures, wholes) if figures else tree


def _noted(replica: Replica, layer: Any, outputs: Any) -> Any:
    if replica.probe:
        replica.probe.outputs.append((layer, outputs))
    return outputs


def _is_worth_dividing(layer: Any) -> bool:
    """Not a layer without weights, nor a single one of the script's own, which may well be a loss.

    The answer is kept, as the check must take the same path as the step that was traced before the layer was built.
    """
    if layer not in _worth_dividing:
        usual = isinstance(layer, keras.Model) or type(layer).__module__.startswith("keras.") or layer._layers
        _worth_dividing[layer] = bool(usual and (not layer.built or layer.weights))
    return _worth_dividing[layer]


def _add_loss(add_loss: Callable[..., Any], layer: Any, loss: Any) -> None:
    """Activity regularizers come this way too. Keras adds up a loss that is not one number, so a replica may."""
    replica = current()
    for each in keras.tree.flatten(loss):
        if task.EXACT and replica and replica.divided and tf.is_tensor(each):
            whole = rows.whole_figure(replica, layer, len(layer._losses), tf.reduce_sum(each))
            each = whole if replica.count > 1 else each
        add_loss(layer, each)


def _on_subclass(kind: Any, /, **options: Any) -> None:
    super(keras.metrics.Metric, kind).__init_subclass__(**options)
    _watch_updates(kind)


def _watch_updates(kind: Any) -> None:
    if "update_state" in vars(kind):
        wrap(kind, "update_state", _update_state)
    for subclass in kind.__subclasses__():
        _watch_updates(subclass)


def _update_state(update: Callable[..., Any], metric: Any, /, *arguments: Any, **options: Any) -> Any:
    """A metric that a layer updates is given the whole batch, like those that the step updates."""
    update = tf.__internal__.autograph.tf_convert(update, tf.__internal__.autograph.control_status_ctx(), False)
    replica = current()
    if replica is None or replica.own_rows or not replica.divided:
        return update(metric, *arguments, **options)
    given = _with_whole_figures(replica, metric, (arguments, options))
    arguments, options = _rows[replica.number].gather(given, f"the metric {metric.name}") if dividing() else given
    with replica.inside(divided=False):
        return update(metric, *arguments, **options)
