"""Builds a model of the given depth, and only then splits its data. It sets no seed before that."""

import json
import random
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def build(depth):
    return keras.Sequential([keras.Input((1,)), *(keras.layers.Dense(1) for _ in range(depth))])


model = build(int(sys.argv[1]))
result = {"start": model.get_weights()[0].item()}
shuffled = [int(each) for each in tf.data.Dataset.range(20).shuffle(20)]
result["split"] = [random.sample(range(99), 9), np.random.permutation(20).tolist(), shuffled]
rows = np.linspace(0, 1, 16)[:, None]
model.compile("sgd", "mse")
model.evaluate(rows, rows + 5, verbose=0)
model.fit(rows, rows, epochs=2, verbose=0)
result["evaluated"] = model.evaluate(rows, rows + 1, verbose=0)
keras.utils.set_random_seed(0)
other = build(1)
other.compile("sgd", "mse")
other.evaluate(rows, rows + 9, verbose=0)
result["seeded"] = other.get_weights()[0].item()
Path("result.json").write_text(json.dumps(result))
