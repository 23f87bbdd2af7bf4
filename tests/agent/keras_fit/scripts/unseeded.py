"""Sets no seed, and notes which examples reach this worker's steps."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

INDEX = int(os.environ["TFEKS_INDEX"])
IDS = np.arange(41, dtype="float32")[:, None]
seen = []


class Witness(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense, self.noise = keras.layers.Dense(1), keras.random.SeedGenerator()
        self.normalize = keras.layers.BatchNormalization()

    def call(self, x, training=False):
        if training and not tf.executing_eagerly():  # which leaves out the check
            noise = keras.random.uniform((), seed=self.noise)
            tf.numpy_function(lambda x, noise: seen[-1].append([x[:, 0].tolist(), float(noise)]), [x, noise], [])
        return self.dense(self.normalize(x))


class Batches(keras.utils.PyDataset):
    order = np.arange(41)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return (IDS[self.order[index * 16 : index * 16 + 16]],) * 2

    def on_epoch_end(self):
        self.order = np.random.permutation(41)


class StopAlone(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        result["batch_losses"].append(logs["loss"])
        self.model.stop_training = INDEX == 1 and batch == 1


def epochs_of(*data, **options):
    seen.clear()
    callback = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: seen.append([]))
    model.fit(*data, epochs=2, callbacks=[callback], **options)
    return list(seen)


model = Witness()
model.compile(keras.optimizers.SGD(1e-4), "mse")
pairs = tf.data.Dataset.from_tensor_slices((IDS, IDS))
result = {"batch_losses": [], "draws": [random.random(), np.random.rand(), np.random.default_rng().random()]}
result["draws"].append(tf.random.shuffle(tf.range(41)).numpy().tolist())
result["epochs"] = {
    "arrays": epochs_of(IDS, IDS, batch_size=16),
    "tf.data": epochs_of(pairs.shuffle(41).batch(16)),
    "PyDataset": epochs_of(Batches()),
}
print("now the pipelines differ", file=sys.stderr, flush=True)
result["epochs"]["at odds"] = epochs_of(pairs.shuffle(41, seed=INDEX).batch(16 - 8 * INDEX).filter(lambda *_: True))
seen.append([])
model.fit(IDS, IDS, batch_size=8, epochs=5, callbacks=[StopAlone()])
result["weights"] = [weight.tolist() for weight in model.get_weights()]
if INDEX == 0:  # none of these may wait for the others
    model.predict(IDS)
    model.save_weights(Path(os.environ["TFEKS_RUN_DIR"], "alone.weights.h5"))
    subprocess.run([sys.executable, "-c", "import tensorflow as tf; tf.constant(1) + 1"], check=True)
Path("result.json").write_text(json.dumps(result))
