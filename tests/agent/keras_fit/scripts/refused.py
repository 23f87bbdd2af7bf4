"""Tries each thing that cannot be distributed, and notes the message with which it would have ended the run."""

import sys
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from kit import INDEX, run_all

x = np.random.default_rng(0).normal(size=(16, 2)).astype("float32")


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
    """It changes a weight in the layer's own call, from the rows that it sees there."""

    def call(self, x):
        self.trainable_weights[0].assign_add(tf.reduce_mean(x, axis=0)[:, None])
        return super().call(x * 0)


class Nudge(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.weights[1].assign([float(INDEX)])


class BackupAndRestore(keras.callbacks.Callback):
    """Only the name: TensorFlow's own asks a metadata host."""


def fit(*middle, loss="mse", kind=keras.Sequential, last=None, **options):
    model = kind([keras.Input((2,), **options), layers.Dense(2), *middle, last or layers.Dense(2)])
    model.compile("sgd", loss)
    model.fit(x, x, batch_size=8, verbose=0)
    return model


class Centre(layers.Layer):
    def call(self, x):
        return x - ops.mean(x, axis=0)


class Extreme(layers.Layer):
    def call(self, x):
        self.add_loss(ops.max(x))
        return x


class EachRow(layers.Layer):
    def call(self, x):
        self.add_loss(x[:, 0] ** 2)
        return x


class MeanOfLosses(keras.Sequential):
    def compute_loss(self, *_, **__):
        return ops.mean(self.losses[0])


class Average(layers.Layer):
    """It moves so slowly that the replicas' values stay within a thousandth."""

    def build(self, shape):
        self.level = self.add_weight((), "ones", trainable=False, name="level")

    def call(self, x):
        self.level.assign(0.999 * self.level + 0.001 * ops.mean(x))
        return x


class OnlyInValidation(layers.Layer):
    def call(self, x, training=False):
        return x if training else x / ops.max(x)


class GraphOnly(keras.Sequential):
    def train_step(self, data):
        self.optimizer.apply(tf.gradients(self(data[0]), self.trainable_weights), self.trainable_weights)
        return {}


def vocabulary(*, in_model):
    lookup = layers.IntegerLookup(vocabulary=[1, 2, 3][:: -1 if INDEX else 1], name="words")
    try:
        fit(*[layers.Lambda(lambda x: ops.cast(x, "int64")), lookup] * in_model)
    finally:
        sys.modules["tfeks_keras.vocabularies"]._made.clear()


def bins():
    layers.Discretization(num_bins=3, name="bins").adapt(x + INDEX)
    try:
        fit()
    finally:
        sys.modules["tfeks_keras.vocabularies"]._made.clear()


def unreached(owner, name, case):
    """As if a new Keras did not call the function that tfeks has wrapped."""
    with mock.patch.object(owner, name, getattr(owner, name).__wrapped__):
        case()


def sparse_gradient_made_dense():
    model = keras.Sequential([layers.Embedding(2, 2), layers.Flatten()])
    model.compile("adam", "mse")
    gradients = sys.modules["tfeks_keras.on_tensorflow.gradients"]
    with mock.patch.object(gradients, "_joined", lambda *a, plain=gradients._joined: tf.convert_to_tensor(plain(*a))):
        model.fit(np.zeros((8, 1)), x[:8], verbose=0)


def script_error():
    try:
        fit(last=layers.Dense(3))
    except ValueError:
        return "the script's own"


CASES = {
    "own loop": own_loop,
    "train_on_batch": lambda: built().train_on_batch(x, x),
    "own strategy": tf.distribute.MirroredStrategy,
    "backup": lambda: built().fit(x, x, callbacks=[BackupAndRestore()]),
    "by hand": lambda: built(ByHand).fit(x, x),
    "later": lambda: built().fit(x, x, callbacks=[Nudge()]),
    "other model": lambda: built(units=1 + INDEX).fit(x, x),
    "other path": lambda: built().evaluate(x, x) if INDEX else built().fit(x, x),
    "stateful": lambda: fit(layers.Reshape((2, 1)), layers.SimpleRNN(2, stateful=True, name="rnn"), batch_size=8),
    "vocabulary": lambda: vocabulary(in_model=True),
    "vocabulary outside": lambda: vocabulary(in_model=False),
    "bins": bins,
    "rows mix": lambda: fit(Centre(name="centre"), last=layers.Dense(2, kernel_initializer="zeros")),
    "rows mix in 16 bits": lambda: fit(Centre(name="centre", dtype="mixed_bfloat16")),
    "added loss": lambda: fit(Extreme(name="extreme")),
    "mean of added rows": lambda: fit(EachRow(), kind=MeanOfLosses),
    "moving average": lambda: fit(Average(name="average")),
    "evaluate": lambda: fit(OnlyInValidation(name="scale")).evaluate(x, x),
    "fixed rows": lambda: fit(layers.Lambda(lambda x: ops.reshape(x, (8, 2)), output_shape=(2,))),
    "uneven": lambda: built().fit(tf.data.Dataset.from_tensors((x, x[:1]))),
    "graph only": lambda: fit(kind=GraphOnly),
    "new moments": lambda: unreached(layers.BatchNormalization, "_moments", lambda: fit(layers.BatchNormalization())),
    "new apply": lambda: unreached(keras.optimizers.Optimizer, "apply", fit),
    "new reduction": lambda: unreached(
        keras.src.losses.loss, "reduce_weighted_values", lambda: fit(loss=keras.losses.Huber(reduction="sum"))
    ),
    "new tape": lambda: unreached(tf.GradientTape, "gradient", lambda: fit(loss="log_cosh")),
    "dense": sparse_gradient_made_dense,
    "script error": script_error,
}
run_all(CASES)

# The last is for real: one worker changes its weights after the fit.
model = built()
model.fit(x, x)
model.weights[1].assign([float(INDEX)])
