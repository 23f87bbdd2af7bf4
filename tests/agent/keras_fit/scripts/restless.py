"""Four fits that draw random numbers in every way, with no seed.

The arguments, if any, are a signal, the worker that gets it, and the batch after which it does, counted over all fits.
"""

import functools
import importlib.util
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import keras
import numpy as np
from keras import callbacks, layers
from kit import INDEX, numbers

ON_JAX = keras.backend.backend() == "jax"
tf = importlib.import_module("tensorflow") if importlib.util.find_spec("tensorflow") else None
Variable = functools.partial(keras.Variable if ON_JAX else tf.Variable, trainable=False)
BEGAN, BATCHES = time.time(), Path(os.environ["TFEKS_RUN_DIR"], "batches")
os.mkdir("download")
generator = np.random.default_rng()
x = generator.normal(size=(24, 4)).astype("float32")
y = x.sum(axis=1, keepdims=True)
if sys.argv[1:2] == ["SIGKILL"]:  # this training is too quick for more than one checkpoint
    checkpoint = sys.modules["tfeks_keras.checkpoint"]
    checkpoint._LONGEST_GAP = checkpoint._SHORTEST_GAP = 0


class Saboteur(callbacks.Callback):
    """Each fit has 12 batches. A batch and a half means during the validation that follows that batch."""

    def __init__(self, fit):
        super().__init__()
        self.first = 12 * fit

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        self.number = self.first + 4 * self.epoch + batch + 1
        if INDEX == 0:
            with BATCHES.open("a") as file:
                print(self.number, file=file)
        self.strike(self.number)

    def on_test_batch_end(self, batch, logs=None):
        self.strike(self.number + 0.5)

    def strike(self, moment):
        if sys.argv[2:] == [str(INDEX), str(moment)]:
            os.kill(os.getpid(), getattr(signal, sys.argv[1]))


class Average(callbacks.Callback):
    """It has a model and a variable of its own, reads the clock, and draws numbers."""

    def on_train_begin(self, logs=None):
        self.deadline, self.copy, self.draws = time.time() + 1000, None, []
        self.odd, self.sums = 0, np.zeros(2)

    def on_epoch_begin(self, epoch, logs=None):
        self.began, self.odd = time.time(), 1 - self.odd

    def on_train_batch_end(self, batch, logs=None):
        assert min(self.began, self.deadline - 1000) > BEGAN
        if self.copy is None:
            self.copy, self.count = keras.models.clone_model(self.model), Variable(0.0)
        self.count.assign_add(1.0)
        self.copy.set_weights(
            [(a + b) / 2 for a, b in zip(self.copy.get_weights(), self.model.get_weights(), strict=True)]
        )
        self.sums[self.odd] += random.random()
        self.draws.append(self.sums.tolist())


class Batches(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.order = np.arange(24)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        rows = self.order[index * 6 : index * 6 + 6]
        return x[rows] + np.random.normal(0, 0.1, (6, 4)) + generator.normal(0, 0.1, (6, 4)), y[rows]

    def on_epoch_end(self):
        np.random.shuffle(self.order)
        random.shuffle(self.order)


class Noise(layers.Layer):
    def call(self, x, training=False):
        return x + tf.random.normal(tf.shape(x)) / steps.assign_add(1.0) if training else x


steps = Variable(1.0)
hidden = [layers.Dense(5, "tanh"), layers.BatchNormalization(), layers.Dropout(0.2), *[Noise()] * (not ON_JAX)]
model = keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.01, use_ema=True), "mse", metrics=["mae"])
average, seen = Average(), []


def fit(number, *data, extra=(), **options):
    history = model.fit(*data, epochs=3, callbacks=[*extra, Saboteur(number)], verbose=0, **options)
    seen.append(
        [history.history, random.random(), np.random.rand(), generator.random(), ON_JAX or tf.random.normal(())]
    )


slower = callbacks.LearningRateScheduler(lambda _, rate: rate * 0.9)
fit(0, x, y, 6, extra=[average, slower, callbacks.SwapEMAWeights()], validation_data=(x, y))
fit(1, Batches(), validation_data=(x, y), shuffle=False)
if tf:
    pairs = tf.data.Dataset.from_tensor_slices((x, y)).map(lambda x, y: (tf.sin(x), y)).shuffle(24)
    fit(2, pairs.batch(6), validation_data=pairs.batch(6), validation_steps=2)
    fit(3, pairs.repeat().batch(5), steps_per_epoch=4)
else:
    fit(2, x, y, 6, validation_split=0.1)
    fit(3, ((x[n % 20 :][:5], y[n % 20 :][:5]) for n in range(100)), steps_per_epoch=4)
result = {"weights": model.get_weights(), "seen": seen, "average": [average.copy.get_weights(), average.count.numpy()]}
Path("result.json").write_text(
    json.dumps({name: numbers(each) for name, each in result.items()} | {"d": average.draws})
)
