"""Pipelines that draw random numbers under a seed, with what has reached this worker's steps in each epoch."""

import random
import sys

import keras
import numpy as np
import tensorflow as tf
from kit import run_all

ROWS, BATCH, WIDTH = 48, 8, 20_000
seen, sent = [], []
peers = sys.modules["tfeks_keras.peers"]
send = peers.Channel._send
peers.Channel._send = lambda self, letters: (sent.extend(len(each) for _, each in letters), send(self, letters))


class Witness(keras.layers.Layer):
    def call(self, x):
        if not tf.executing_eagerly():  # which leaves out the check
            tf.numpy_function(lambda x: seen[-1].extend(x.tolist()), [x[:, :2]], [])
        return x


def fit(data):
    """An example is its number, and then random ones."""
    model = keras.Sequential([keras.Input((WIDTH,)), Witness(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    seen.clear()
    begin = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: (seen.append([]), sent.clear()))
    model.fit(data, epochs=2, verbose=0, callbacks=[begin])
    after = [random.random(), np.random.rand()]
    return {"epochs": list(seen), "sent": sum(sent) / (ROWS * WIDTH * 4), "after": after}


def examples(draw):
    def example(number):
        return tf.concat([[tf.cast(number, tf.float32)], tf.fill([WIDTH - 1], tf.reshape(draw(), ()))], 0), 0.0

    return tf.data.Dataset.range(ROWS).map(example, 2).shuffle(ROWS).batch(BATCH)


def tensorflow_operation():
    return fit(examples(lambda: tf.cond(tf.random.uniform(()) < 2, lambda: tf.random.normal(()), lambda: 0.0)))


def numpy_function():
    return fit(examples(lambda: tf.numpy_function(lambda: np.float32(np.random.rand()), [], tf.float32)))


def keras_layer_after_batch():
    noise = keras.layers.GaussianNoise(1.0)
    return fit(examples(lambda: 0.0).map(lambda x, y: (tf.concat([x[:, :1], noise(x[:, 1:], training=True)], 1), y)))


class Batches(keras.utils.PyDataset):
    """How many numbers a batch draws depends on its examples."""

    def __init__(self):
        super().__init__()
        self.order = np.arange(ROWS)

    def __len__(self):
        return ROWS // BATCH

    def __getitem__(self, index):
        numbers = self.order[index * BATCH : (index + 1) * BATCH]
        x = np.random.rand(BATCH, WIDTH).astype("float32")
        x[:, 0] = numbers
        np.random.rand(numbers[0])
        return x, np.zeros(BATCH)

    def on_epoch_end(self):
        np.random.shuffle(self.order)


def py_dataset():
    return fit(Batches())


def broken_example():
    def checked(number):
        with tf.control_dependencies([tf.Assert(number != 39, ["a broken file"])]):
            return tf.fill([WIDTH], tf.cast(number, tf.float32)), 0.0

    try:
        fit(tf.data.Dataset.range(ROWS).map(checked).batch(BATCH))
    except Exception as error:
        return str(error)


CASES = (broken_example, tensorflow_operation, numpy_function, keras_layer_after_batch, py_dataset)
run_all({case.__name__: case for case in CASES})
