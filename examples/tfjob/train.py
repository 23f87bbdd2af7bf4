"""A script as it would be written for Kubeflow's TFJob: TF_CONFIG, flags and `model.fit`, and nothing of tfeks.

Keras 3's `fit` does not run under a script's own strategy, so Pulumi.dev.yaml beside this file asks for tf-keras.
"""

import argparse
import json
import os

import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--learning_rate", type=float, default=0.01)
flags = parser.parse_args()

points = np.random.default_rng(0).uniform(-1.25, 1.25, (4000, 2)).astype("float32")
inside = (np.linalg.norm(points, axis=1) < 1).astype("int64")  # of the unit circle

strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Dense(64, "relu", input_shape=(2,)), layers.Dense(2, "softmax")])
    model.compile(tf.keras.optimizers.Adam(flags.learning_rate), "sparse_categorical_crossentropy", ["accuracy"])

training = tf.data.Dataset.from_tensor_slices((points[500:], inside[500:])).shuffle(3500).repeat().batch(64)
model.fit(training, epochs=flags.epochs, steps_per_epoch=80, verbose=2)
held_out = tf.data.Dataset.from_tensor_slices((points[:500], inside[:500])).batch(50)
_, accuracy = model.evaluate(held_out, verbose=0)
if json.loads(os.environ["TF_CONFIG"])["task"]["index"] == 0:
    print(f"held-out accuracy {accuracy:.4f}")
