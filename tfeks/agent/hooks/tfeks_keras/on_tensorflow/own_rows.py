"""A step that runs on each replica's own rows: when that is exact, and what its losses and metrics need."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.losses import loss as losses

from .. import state, task
from ..patches import wrap
from ..peers import control
from .devices import copies, replicas
from .replica import dividing

# Keras's own losses and metrics that are made of sums over rows, by their names in lower case without underscores.
_ROW_BY_ROW = re.compile(r".*(crossentropy|accuracy|error|iou)|acc|b?ce|mse|mae|huber|auc|precision|recall|f1score")


def is_exact(model: Any, kind: str) -> bool:
    """Then a language model's outputs, which can be far larger than its gradients, stay where they are."""
    methods = (f"{kind}_step", "compute_loss", "compute_metrics")
    if any(getattr(getattr(model, name), "__func__", None) is not getattr(keras.Model, name) for name in methods):
        return False
    compiled = [model._compile_config.config[name] for name in ("loss", "metrics", "weighted_metrics")]
    return (
        all(each is None or _is_row_by_row(each) for each in keras.tree.flatten(compiled))
        and not any(layer._metrics for layer in model._flatten_layers())
        and all(len(output.shape) > 1 for output in getattr(model, "outputs", None) or ())  # or the last axis is rows
    )


def _is_row_by_row(given: Any) -> bool:
    if not isinstance(given, str):
        given = given if hasattr(given, "__name__") else type(given)
        given = given.__name__ if given.__module__.startswith("keras.") else ""
    return bool(_ROW_BY_ROW.fullmatch(given.lower().replace("_", "")))


def install() -> None:
    wrap(losses, "reduce_weighted_values", _reduce)
    wrap(keras.metrics.Mean, "update_state", _update_mean)
    # Keras's own handling of a worker's several GPUs.
    losses.scale_loss_for_distribution = losses.unscale_loss_for_distribution = lambda value: value


def _reduce(
    reduce: Callable[..., Any],
    values: Any,
    sample_weight: Any = None,
    mask: Any = None,
    reduction: str = "sum_over_batch_size",
    dtype: Any = None,
) -> Any:
    """Corrects the losses that are not a mean over rows: sums, and means over unmasked or weighted entries."""
    loss = reduce(values, sample_weight=sample_weight, mask=mask, reduction=reduction, dtype=dtype)
    replica = dividing()
    if replica is None or reduction in (None, "none") or values.shape.rank == 0:
        return loss
    weights = mask
    if reduction == "mean_with_sample_weight":
        weights = losses.apply_mask(sample_weight, mask, dtype=values.dtype, reduction=reduction)
    if reduction == "sum":
        part = tf.constant(1.0)
    elif weights is None:
        return loss
    else:
        divisor = tf.stop_gradient(tf.reduce_sum(tf.cast(weights, tf.float32))) * tf.sign(replica.share)
        part = tf.math.divide_no_nan(divisor, replica.totals([divisor])[0])
    return loss * tf.cast(tf.math.divide_no_nan(part, replica.share), loss.dtype)


def _update_mean(update: Callable[..., Any], metric: Any, values: Any, sample_weight: Any = None) -> Any:
    """A tracker that is given one number for each batch, such as a loss, gets a part of it from each replica."""
    replica = dividing()
    if replica and replica.own_rows and sample_weight is None and getattr(values, "shape", None) == ():
        sample_weight = replica.share
    return update(metric, values, sample_weight=sample_weight)


def place_metrics(model: Any, totals: list[Any], *, here: bool) -> None:
    """The totals go in this worker's first replica, or nowhere, and the others start from zero."""
    for variable, total in zip(state.metric_variables(model), totals):
        for number, copy in enumerate(copies(variable)):
            copy.assign(total if here and number == 0 else np.zeros_like(total))


def pooled_logs(model: Any, logs: Any, *, going_on: bool) -> dict[str, Any]:
    """Adds up the replicas' metrics. While batches go on only worker 0 keeps the totals, or they would count twice."""
    logs = state.as_numpy(dict(logs))
    results = state.as_numpy(replicas().run(lambda _: model.get_metrics_result()))
    # The script's own step may have chosen the logs. Those that are a metric's result, under any name, get its total.
    shown = {key: [name for name in results if np.array_equal(results[name], value)] for key, value in logs.items()}
    own = [sum(copy.numpy() for copy in copies(variable)) for variable in state.metric_variables(model)]
    reports = control.gather("the end of a batch", (shown, logs, own))
    totals = [sum(each) for each in zip(*(report[2] for report in reports))]
    place_metrics(model, totals, here=True)
    results = model.get_metrics_result()
    if going_on and not task.IS_LEAD:
        place_metrics(model, totals, here=False)
    if results.keys() == logs.keys():
        return dict(results)
    means = keras.tree.map_structure(lambda *values: np.mean(values, axis=0), *(report[1] for report in reports))
    return dict(means) | {
        key: results[key if key in names else names[0]] for key, names in reports[0][0].items() if names
    }
