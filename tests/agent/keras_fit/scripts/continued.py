"""Trains on words, and then once more. Arguments such as `epochs=4` change it."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from kit import numbers

given = {"epochs": "2", "rate": "0.1", "text": "a,b,c", "optimizer": "Adam"} | dict(a.split("=") for a in sys.argv[1:])
words, rates = given["text"].split(","), []
vectorize = layers.TextVectorization(output_sequence_length=1)
vectorize.adapt(words)
data = tf.data.Dataset.from_tensor_slices((words, np.random.rand(len(words)))).batch(2)
data = data.map(lambda text, y: (vectorize(text), y))
model = keras.Sequential([keras.Input((1,), dtype="int64"), layers.Embedding(9, 1), layers.Flatten()])
model.compile(getattr(keras.optimizers, given["optimizer"])(float(given["rate"])), "mse")
first = {}


class Halve(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        first.setdefault("weights", numbers(model.get_weights()))
        first.setdefault("iterations", int(model.optimizer.iterations))
        rates.append([epoch, round(float(model.optimizer.learning_rate.numpy()), 6)])

    def on_epoch_end(self, epoch, logs=None):
        model.optimizer.learning_rate = model.optimizer.learning_rate / 2


model.fit(data, epochs=int(given["epochs"]), callbacks=[Halve()], verbose=0)
weights = numbers(model.get_weights())
model.fit(data, callbacks=[Halve()], verbose=0)
if "crash" in given:
    sys.exit(3)
Path("result.json").write_text(json.dumps({"rates": rates, "first": first, "weights": weights}))
