"""A small convolutional network for the bundled digits: the script that the sweep benchmark searches over.

With --each, it trains every setting in that JSON file, one after another, and prints the last figures of each.
"""

import argparse
import json
from pathlib import Path

import keras
import numpy as np


def train(seed: int, epochs: int, lr: float, width: int, dropout: float) -> dict[str, float]:
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    rows = np.random.default_rng(seed).permutation(np.loadtxt("digits.csv.gz", delimiter=",", dtype="float32"))
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(width, 3, activation="relu"),
            layers.Flatten(),
            layers.Dropout(dropout),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.SGD(lr, momentum=0.9), "sparse_categorical_crossentropy", metrics=["accuracy"])
    images, labels = rows[:, :-1].reshape(-1, 8, 8, 1) / 16, rows[:, -1]
    history = model.fit(images, labels, batch_size=32, epochs=epochs, validation_split=0.4, verbose=0).history
    return {name: values[-1] for name, values in history.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--each", type=Path)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--width", type=int)
    parser.add_argument("--dropout", type=float)
    options = vars(parser.parse_args())
    each = options.pop("each")
    print(json.dumps([train(**setting) for setting in (json.loads(each.read_text()) if each else [options])]))
