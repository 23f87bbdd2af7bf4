"""Two fits with the usual callbacks. It kills itself once at each FIT:EPOCH that its arguments name."""

import json
import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers

SHARED = Path(os.environ.get("TFEKS_RUN_DIR", "."))
keras.utils.set_random_seed(3)
x = np.random.normal(size=(90, 4)).astype("float32")
y = x.sum(axis=1, keepdims=True)
started = []


class Saboteur(callbacks.Callback):
    def __init__(self, fit):
        super().__init__()
        self.fit = fit

    def on_epoch_begin(self, epoch, logs=None):
        started.append(f"{self.fit}:{epoch}")

    def on_epoch_end(self, epoch, logs=None):
        logs["score"] = [3, 1, 2, 2, 2, 2, 2, 2, 2, 2][epoch]  # at its best in the second epoch
        if started[-1] in sys.argv and os.environ.get("TFEKS_INDEX") == "0":
            os.kill(os.getpid(), signal.SIGKILL)


if "TFEKS_KERAS" in os.environ:  # these epochs are too short to get a checkpoint each
    sys.modules["tfeks_keras.checkpoint"]._LONGEST_GAP = 0

base = layers.Dense(8, "tanh", trainable=False)
model = keras.Sequential([keras.Input((4,)), base, layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.05), "mse")
watch = {"monitor": "score", "mode": "min"}
stopping = callbacks.EarlyStopping(patience=4, min_delta=0.1, restore_best_weights=True, **watch)
first = model.fit(
    x,
    y,
    batch_size=16,
    epochs=10,
    validation_split=0.2,
    callbacks=[
        Saboteur(1),
        stopping,
        callbacks.ReduceLROnPlateau(patience=3, factor=0.5, **watch),
        callbacks.ModelCheckpoint("best.keras", save_best_only=True, **watch),
        callbacks.ModelCheckpoint(SHARED / "last.weights.h5", save_weights_only=True),
        callbacks.CSVLogger(SHARED / "first.csv"),
    ],
)
between = [model.evaluate(x, y), keras.saving.load_model("best.keras").evaluate(x, y)]
model.load_weights(SHARED / "last.weights.h5")

base.trainable = True
model.compile(keras.optimizers.Adam(), "mse")
stream = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(90).repeat().batch(16)
schedule = callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)
extra = [Saboteur(2), schedule, callbacks.CSVLogger("second.csv")]
second = model.fit(stream, initial_epoch=6, epochs=10, steps_per_epoch=4, callbacks=extra)
model.save("final.keras")
figures = [first.history, first.epoch, between, stopping.stopped_epoch, second.history, model.get_weights()]
result = {
    "figures": [float(n) for each in tf.nest.flatten(figures) for n in np.ravel(each)],
    "started": started,
    "ones": float(model.predict(np.ones((1, 4)))[0, 0]),
}
Path("result.json").write_text(json.dumps(result))
