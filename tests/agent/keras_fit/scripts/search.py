"""Pairs of trials that differ in one thing. It runs one of each, like a search that skips what is done."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

x = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")


class Rows(keras.utils.PyDataset):
    def __init__(self, rows):
        super().__init__()
        self.rows = rows

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return x[self.rows], x[self.rows]


class Power(keras.losses.Loss):
    def __init__(self, power):
        super().__init__()
        self.power = power

    def call(self, targets, outputs):
        return keras.ops.abs(targets - outputs) ** self.power


def trial(*data, rate=0.1, activation="tanh", loss="mse", start=None, schedule=None):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3, activation)])
    model.compile(keras.optimizers.SGD(rate), loss)
    if start:
        model.weights[1].assign([start] * 3)
    callbacks = [keras.callbacks.LearningRateScheduler(lambda _: schedule)] if schedule else []
    return model.fit(*data or (x, x), epochs=2, shuffle=False, callbacks=callbacks, verbose=0).history["loss"][-1]


def fold(number):
    return (
        tf.data.Dataset.from_tensor_slices((x, x)).enumerate().filter(lambda i, _: i % 2 == number).map(lambda _, r: r)
    )


PAIRS = {
    "rate": lambda n: trial(rate=0.1 + n / 10),
    "layer": lambda n: trial(activation=("elu", "sigmoid")[n]),
    "loss": lambda n: trial(loss=keras.losses.Huber(0.1 + n)),
    "own loss": lambda n: trial(loss=Power(2.0 + n)),
    "start": lambda n: trial(start=1.0 + n),
    "schedule": lambda n: trial(schedule=0.3 + n / 10),
    "arrays": lambda n: trial(x[n:][:8], x[:8]),
    "tf.data": lambda n: trial(fold(n).batch(8)),
    "PyDataset": lambda n: trial(Rows([n, 2, 3])),
}
Path("result.json").write_text(json.dumps({name: run(int(sys.argv[1])) for name, run in PAIRS.items()}))
