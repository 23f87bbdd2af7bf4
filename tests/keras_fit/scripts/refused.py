"""Tries each thing that cannot be distributed, and notes the message with which it would have ended the run."""

import json
import os
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

INDEX = int(os.environ["TFEKS_INDEX"])
x = np.arange(8, dtype="float32").reshape(4, 2)


class Refused(BaseException):
    pass


def leave(status):
    raise Refused


def built(kind=keras.Sequential, units=1):
    model = kind([keras.Input((2,)), keras.layers.Dense(units)])
    model.compile("sgd", "mse")
    return model


def own_loop():
    model = built()
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


class ByHand(keras.Sequential):
    def train_step(self, data):
        self.trainable_weights[0].assign_add(tf.reduce_mean(data[0], axis=0)[:, None])
        return {}


class BackupAndRestore(keras.callbacks.Callback):
    """Only the name: TensorFlow's own asks a metadata host."""


CASES = {
    "own loop": own_loop,
    "train_on_batch": lambda: built().train_on_batch(x, x),
    "own strategy": tf.distribute.MirroredStrategy,
    "backup": lambda: built().fit(x, x, callbacks=[BackupAndRestore()]),
    "by hand": lambda: built(ByHand).fit(x, x),
    "other model": lambda: built(units=1 + INDEX).fit(x, x),
    "other path": lambda: built().evaluate(x, x) if INDEX else built().fit(x, x),
}
task = sys.modules["tfeks_keras.task"]
real_leave, task.leave, messages = task.leave, leave, {}
fatal = Path(os.environ["TFEKS_FATAL_FILE"])
for name, case in CASES.items():
    try:
        case()
    except Refused:
        messages[name] = fatal.read_text()
        fatal.unlink()
task.leave = real_leave
Path("messages.json").write_text(json.dumps(messages))

# The last is for real: one worker changes its weights after the fit.
model = built()
model.fit(x, x)
model.weights[1].assign([float(INDEX)])
