"""Exports models as tfeks does at a script's end, and loads each as TensorFlow Serving does, in a session."""

import importlib
import os
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from kit import numbers, run_all

MODEL = Path(os.environ["TFEKS_RUN_DIR"], "model")
rnn = importlib.import_module("keras.src.backend.tensorflow.rnn")
ones = np.ones((2, 3), "float32")


def served(folder, inputs):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        return session.run({name: output.name for name, output in signature.outputs.items()}, feeds)


def exported(model, x, y, inputs, *, by_script=False):
    model.compile("sgd", "mse" if not isinstance(y, (list, dict)) else keras.tree.map_structure(lambda _: "mse", y))
    model.fit(x, y, verbose=0)
    expected = numbers(model(x))
    has_gpu, rnn._is_gpu_available = rnn._is_gpu_available, lambda: True
    if by_script:
        model.export(MODEL / "1", verbose=False)
    sys.modules["tfeks_keras.result"].finish()
    rnn._is_gpu_available = has_gpu
    outputs = served(MODEL / "1" if by_script else MODEL, inputs)
    np.testing.assert_allclose(sorted(numbers(outputs)), sorted(expected), atol=1e-6)
    return {name: output.shape[1] for name, output in outputs.items()}


class Pair(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(1)

    def call(self, inputs):
        return {"sum": self.dense(inputs["left"] + inputs["right"][:, :1])}


def subclass():
    x = {"left": ones, "right": ones[:, :2]}
    return exported(Pair(), x, {"sum": ones[:, :1]}, x)


class Single(Pair):
    def call(self, x):
        return self.dense(x)


def unnamed():
    return exported(Single(), ones, ones[:, :1], {"args_0": ones})


def named_layers():
    first, second = keras.Input((3,), name="ids"), keras.Input((2,), name="sizes")
    joined = layers.Concatenate()([first, second])
    model = keras.Model([first, second], [layers.Dense(1, name="price")(joined), layers.Dense(2, name="kind")(joined)])
    return exported(model, [ones, ones[:, :2]], [ones[:, :1], ones[:, :2]], {"ids": ones, "sizes": ones[:, :2]})


def text():
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    model = keras.Sequential(
        [keras.Input((1,), dtype="string", name="word"), lookup, layers.Embedding(3, 1), layers.Flatten()]
    )
    words = tf.constant([["a"], ["b"]])
    return exported(model, words, ones[:, :1], {"word": words.numpy()})


def recurrent(**options):
    middle = [layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.GRU(2)]
    model = keras.Sequential([keras.Input((3, 1), name="series"), *middle, layers.Dense(3)])
    return exported(model, ones[..., None], ones, {"series": ones[..., None]}, **options)


run_all(
    {case.__name__: case for case in (subclass, unnamed, named_layers, text, recurrent)}
    | {"own": lambda: recurrent(by_script=True)}
)
