"""Small models put together at random. The arguments are the number of devices, and the range of seeds."""

import functools
import random
import sys

import keras
import numpy as np
from keras import layers, ops
from kit import run_all, trained, use_devices

use_devices(sys.argv[1])


class Penalty(layers.Layer):
    def __init__(self, reduce):
        super().__init__()
        self.reduce, self.supports_masking = reduce, True

    def call(self, x):
        self.add_loss(0.01 * self.reduce(ops.square(x)))
        return x


MIDDLE = [
    lambda: layers.Dense(4, "tanh", kernel_regularizer="l2"),
    lambda: layers.Dense(4, "tanh", activity_regularizer="l2"),
    lambda: layers.BatchNormalization(momentum=0.5),
    lambda: layers.TimeDistributed(layers.BatchNormalization()),
    layers.LayerNormalization,
    lambda: layers.SimpleRNN(4, return_sequences=True),
    lambda: layers.Conv1D(4, 2, padding="same"),
    lambda: Penalty(ops.mean),
    lambda: Penalty(ops.sum),
    lambda: Penalty(ops.std),
    lambda: layers.Lambda(lambda x: x - ops.mean(x, axis=0)),
]
LOSSES = [
    lambda: "mse",
    lambda: "categorical_crossentropy",
    lambda: keras.losses.Huber(reduction="sum"),
    lambda: keras.losses.BinaryCrossentropy(reduction="mean_with_sample_weight"),
    keras.losses.Dice,
    lambda: (
        lambda y, output: ops.sqrt(ops.mean(ops.square(y - output), axis=(0, -1), keepdims=True))[..., 0] + y[..., 0]
    ),
]
METRICS = [
    lambda: "mae",
    keras.metrics.RootMeanSquaredError,
    keras.metrics.CosineSimilarity,
    lambda: lambda y, output: ops.max(output) + y[..., 0],
]
OPTIMIZERS = [
    lambda: keras.optimizers.SGD(0.05, momentum=0.9, clipnorm=0.5),
    lambda: keras.optimizers.Adam(0.05, epsilon=0.01),  # a tiny epsilon would make full steps out of rounding noise
    lambda: keras.optimizers.RMSprop(0.01, epsilon=0.01),
]


def case(seed):
    choose, draw = random.Random(seed), np.random.default_rng(seed)
    rows, steps = choose.randint(9, 24), choose.randint(2, 4)
    if choose.random() < 0.5:
        x = draw.integers(5, size=(rows, steps)) | (np.arange(steps) == 0)
        first = [keras.Input((steps,), dtype="int32"), layers.Embedding(6, 4, mask_zero=choose.random() < 0.5)]
    else:
        x, first = draw.normal(size=(rows, steps, 3)), [keras.Input((steps, 3))]
    middle = [make() for make in choose.sample(MIDDLE, choose.randint(1, 3))]
    model = keras.Sequential([*first, *middle, layers.Dense(3, "softmax")])
    model.compile(choose.choice(OPTIMIZERS)(), choose.choice(LOSSES)(), metrics=[choose.choice(METRICS)()])
    y = np.eye(3)[draw.integers(3, size=(rows, steps))]
    weights = draw.uniform(0.5, 2, (rows, steps)) if choose.random() < 0.3 else None
    mixes = any(isinstance(each, layers.Lambda) or getattr(each, "reduce", None) is ops.std for each in middle)
    return trained(model, x, y, choose.randint(2, 9), epochs=1, sample_weight=weights) | {"mixes rows": mixes}


run_all({str(seed): functools.partial(case, seed) for seed in range(*map(int, sys.argv[2:]))})
